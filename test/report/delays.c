/* Programs with known delays. Each rank prints how long it has really slept, and run. */
#include <pthread.h>
#include <unistd.h>

#include "test/support/harness.h"

#define WORLD MPI_COMM_WORLD

enum { STEPS = 8, LONG = 150, SHORT = 60 /* milliseconds */ };

static double slept;
static int word;

static void delay(int who, int milliseconds)
{
    double start = MPI_Wtime();
    if (rank == who)
        usleep(1000 * milliseconds);
    slept += MPI_Wtime() - start;
}

static void allreduce(void)
{
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_MAX, WORLD); // allreduce
}

/* Rank 2 only ever waits for rank 1, which is late both through rank 0 and by itself. */
static void chain(void)
{
    delay(0, LONG);
    if (rank > 0)
        MPI_Recv(&word, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE); // chain
    delay(1, SHORT);
    if (rank < 2)
        MPI_Send(&word, 1, MPI_INT, rank + 1, 0, WORLD);
    MPI_Barrier(WORLD); // barrier
}

/* Sums of waiting would cancel out here. */
static void allreduce_in_turns(void)
{
    delay(3, LONG);
    allreduce();
    delay(0, SHORT);
    allreduce();
}

static void balanced(void)
{
    delay(rank, LONG);
    allreduce();
}

static void answer_rank_1(void (*await)(void))
{
    delay(1, LONG);
    if (rank == 0)
        await();
    else
        MPI_Ssend(&word, 1, MPI_INT, 0, 0, WORLD);
}

static void receive_any(void)
{
    MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

static void probe_any(void)
{
    MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    receive_any();
}

static void wait_any(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &requests[1]);
    MPI_Waitany(2, requests, &(int){0}, MPI_STATUS_IGNORE);
}

static void wait_persistent(void)
{
    MPI_Request request;
    MPI_Recv_init(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    MPI_Request_free(&request);
}

static void test_in_a_loop(void)
{
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, 1, 0, WORLD, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void late_receiver(void)
{
    delay(1, LONG);
    if (rank == 0)
        MPI_Ssend(&word, 1, MPI_INT, 1, 0, WORLD);
    else
        receive_any();
}

static void nonblocking_collective(void)
{
    MPI_Request request;
    delay(1, LONG);
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void duplicate(void)
{
    MPI_Comm comm;
    delay(1, LONG);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_free(&comm);
}

static void fence(void)
{
    MPI_Win window;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &window);
    delay(1, LONG);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void late_to_finalize(void)
{
    delay(1, LONG);
}

/* Nobody is late. The bytes take all the time. */
static void long_messages(void)
{
    static char data[32 << 20];
    for (int i = 0; i < 16; i++) {
        if (rank == i % 2)
            MPI_Send(data, sizeof data, MPI_BYTE, 1 - rank, 0, WORLD);
        else
            MPI_Recv(data, sizeof data, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void *exchange_in_thread(void *tag)
{
    for (int i = 0, own = 0; i < 200; i++)
        MPI_Sendrecv_replace(&own, 1, MPI_INT, 1 - rank, *(int *)tag, MPI_ANY_SOURCE, *(int *)tag,
                             WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void threads(void)
{
    pthread_t other;
    pthread_create(&other, NULL, exchange_in_thread, &(int){1});
    exchange_in_thread(&(int){2});
    pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
    static const test_case_t steps[] = {{"chain", chain},
                                        {"allreduce_in_turns", allreduce_in_turns},
                                        {"balanced", balanced},
                                        {"late_receiver", late_receiver},
                                        {"nonblocking_collective", nonblocking_collective},
                                        {"duplicate", duplicate},
                                        {"fence", fence},
                                        {"late_to_finalize", late_to_finalize},
                                        {"long_messages", long_messages},
                                        {"threads", threads}};
    static const test_case_t waits[] = {{"receive_any", receive_any},
                                        {"probe_any", probe_any},
                                        {"wait_any", wait_any},
                                        {"wait_persistent", wait_persistent},
                                        {"test_in_a_loop", test_in_a_loop}};
    MPI_Init_thread(&argc, &argv,
                    strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
            if (strcmp(argv[1], steps[i].name) == 0)
                steps[i].run();
        for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
            if (strcmp(argv[1], waits[i].name) == 0)
                answer_rank_1(waits[i].run);
    }
    printf("rank %d slept %f ran %f\n", rank, slept, MPI_Wtime() - start);
    return MPI_Finalize();
}
