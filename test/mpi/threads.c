/* Threads that stream numbers from rank 0 to rank 1. */
#include <pthread.h>

#include "test/support/pair.h"

enum { THREADS = 4, MESSAGES = 20000 };

static MPI_Comm comms[THREADS];

static void *stream(void *argument)
{
    int tag = (int)((MPI_Comm *)argument - comms);
    for (int i = 0, number; i < MESSAGES; i++) {
        if (rank == SENDER) {
            MPI_Send(&i, 1, MPI_INT, RECEIVER, tag, comms[tag]);
        } else {
            MPI_Recv(&number, 1, MPI_INT, SENDER, tag, comms[tag], MPI_STATUS_IGNORE);
            EXPECT(number == i, "%d for %d", number, i);
        }
    }
    return NULL;
}

static void run_threads(void)
{
    pthread_t threads[THREADS];
    counter_t early = counter_open("pml_tern_out_of_order");
    for (int i = 0; i < THREADS; i++)
        EXPECT(!pthread_create(&threads[i], NULL, stream, &comms[i]), "a thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    EXPECT(!counter_read(early), "%llu in the cant-match list", counter_read(early));
}

static void one_communicator(void)
{
    for (int i = 0; i < THREADS; i++)
        comms[i] = WORLD;
    run_threads();
}

static void a_communicator_each(void)
{
    counter_t rings = counter_open("btl_tern_shm_rings_opened");
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    run_threads();
    EXPECT(rank == SENDER || counter_read(rings) >= (unsigned long)number_in("RINGS", THREADS),
           "%llu rings", counter_read(rings));
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"one_communicator", one_communicator}, {"a_communicator_each", a_communicator_each}, {0}};
    return run_cases(argc, argv, MPI_THREAD_MULTIPLE, cases);
}
