/* Message sizes around every place where a default threshold may lie, and very large ones. */
#include "test/support/pair.h"

static void both_arrivals(int size)
{
    transfer_and_check(size, EXPECTED);
    transfer_and_check(size, UNEXPECTED);
}

static void small(void)
{
    for (int size = 0; size <= 1100; size++)
        both_arrivals(size);
}

/* Some limits are a power of two less a header of 48 bytes. */
static void powers(void)
{
    for (int power = 1 << 11; power <= 1 << 24; power *= 2)
        for (int step = -1; step <= 1; step++) {
            both_arrivals(power + step);
            if (power <= 1 << 20)
                both_arrivals(power - 48 + step);
        }
}

static void many_at_once(void)
{
    enum { MESSAGES = 7 };
    void *buffers[MESSAGES];
    MPI_Request requests[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        int size = (1 << (20 + i)) + 2 * i + 1;
        buffers[i] = rank == SENDER ? filled(size, i) : zeroed(size);
        if (rank == SENDER)
            MPI_Isend(buffers[i], size, MPI_BYTE, RECEIVER, 0, WORLD, &requests[i]);
        else
            MPI_Irecv(buffers[i], size, MPI_BYTE, SENDER, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        expect_filled(buffers[i], (1 << (20 + i)) + 2 * i + 1, i);
        free(buffers[i]);
    }
}

static void huge(size_t size)
{
    int words = (int)(size / sizeof(uint32_t));
    uint32_t *from = zeroed(size), *to = zeroed(size + sizeof *to);
    for (int i = 0; rank == SENDER && i < words; i++)
        from[i] = (uint32_t)i + 1;
    MPI_Status status;
    transfer((side_t){from, words, MPI_UINT32_T}, (side_t){to, words + 1, MPI_UINT32_T}, EXPECTED,
             &status);
    if (rank == RECEIVER) {
        MPI_Count bytes;
#if MPI_VERSION >= 4
        MPI_Get_elements_c(&status, MPI_BYTE, &bytes);
#else
        MPI_Get_elements_x(&status, MPI_BYTE, &bytes);
#endif
        EXPECT(bytes == (MPI_Count)size, "%lld bytes", (long long)bytes);
        for (int i = 0; i < words; i++)
            EXPECT(to[i] == (uint32_t)i + 1, "word %d", i);
        EXPECT(!to[words], "the word after the message");
    }
    free(from);
    free(to);
}

static void above_2_gib(void)
{
    huge(((size_t)2 << 30) + 100);
}

static void above_4_gib(void)
{
    huge(((size_t)4 << 30) + 4096);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"small", small},
                                        {"powers", powers},
                                        {"many_at_once", many_at_once},
                                        {"above_2_gib", above_2_gib},
                                        {"above_4_gib", above_4_gib},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
