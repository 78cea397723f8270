/* Two ranks exchange buffers that lie at the same addresses in both, since the program is not
 * position-independent. So a read from the wrong process would succeed. */
#include "test/support/tallies.h"

enum { MOST = 4 << 20 };
static char sent[MOST], received[MOST];

static void messages(void)
{
    fill(sent, MOST, rank);
    for (int size = 1; size <= MOST; size *= 4) {
        memset(received, 0, size);
        MPI_Sendrecv(sent, size, MPI_BYTE, 1 - rank, 0, received, size, MPI_BYTE, 1 - rank, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect_filled(received, size, 1 - rank);
    }
}

static void windows(void)
{
    for (int is_allocated = 0; is_allocated < 2; is_allocated++) {
        MPI_Win window;
        char *memory = sent;
        if (is_allocated)
            MPI_Win_allocate(MOST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
        else
            MPI_Win_create(memory, MOST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        fill(memory, MOST, rank);
        memset(received, 0, MOST);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, window);
        MPI_Get(received, MOST, MPI_BYTE, 1 - rank, 0, MOST, MPI_BYTE, window);
        MPI_Win_unlock(1 - rank, window);
        expect_filled(received, MOST, 1 - rank);
        MPI_Win_free(&window);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"messages", messages}, {"windows", windows}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
