/* Who moves a long nonblocking send over shm, by whether its sender is waiting for it. */
#include <signal.h>
#include <unistd.h>

#include "test/support/harness.h"

enum { SIZE = 200000 };
static char data[SIZE];
static sigset_t signals;

/* The sender makes no MPI call until the receiver has the message. */
static void sender_away(void)
{
    int pid = getpid(), caught;
    MPI_Bcast(&pid, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Request request;
        fill(data, SIZE, 1);
        MPI_Isend(data, SIZE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
        sigwait(&signals, &caught);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        counter_t got = counter_open("pml_tern_got_bytes");
        MPI_Recv(data, SIZE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect_filled(data, SIZE, 1);
        EXPECT(counter_read(got) == SIZE, "%llu", counter_read(got));
        kill(pid, SIGUSR1);
    }
}

/* The receiver reads within MPI_Irecv, and makes no other call until the send is complete. */
static void receiver_away(void)
{
    int pid = getpid(), caught;
    MPI_Request request;
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (rank == 0) {
        fill(data, SIZE, 3);
        MPI_Isend(data, SIZE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
        for (int is_done = 0; !is_done;)
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        kill(pid, SIGUSR1);
    } else {
        MPI_Probe(0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, SIZE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
        sigwait(&signals, &caught);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_filled(data, SIZE, 3);
    }
}

/* The strided message, received first, can come only once the sender is waiting for both. */
static void sender_waiting(void)
{
    counter_t copied = counter_open("pml_tern_copied_bytes");
    if (rank == 0) {
        MPI_Request requests[2];
        static char strided[2 * SIZE];
        MPI_Datatype every_other;
        MPI_Type_vector(SIZE, 1, 2, MPI_BYTE, &every_other);
        MPI_Type_commit(&every_other);
        fill(data, SIZE, 2);
        MPI_Isend(data, SIZE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(strided, 1, every_other, 1, 2, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Type_free(&every_other);
        EXPECT(counter_read(copied) == 2ULL * SIZE, "%llu", counter_read(copied));
    } else {
        MPI_Recv(data, SIZE, MPI_BYTE, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(data, SIZE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect_filled(data, SIZE, 2);
    }
}

/* The sender watches the receive buffer, and comes to wait once the reading has begun. It may miss
 * the moment if it has no core then. */
static void sender_returning(void)
{
    enum { LONG = 24 << 20, TRIES = 50 };
    static char sent[LONG];
    char *received;
    MPI_Win window;
    MPI_Win_allocate_shared(rank ? LONG : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &received, &window);
    MPI_Win_shared_query(window, 1, &(MPI_Aint){0}, &(int){0}, &received);
    int has_helped = 0;
    for (int try = 0; try < TRIES && !has_helped; try++) {
        counter_t copied = counter_open("pml_tern_copied_bytes");
        counter_t put = counter_open("pml_tern_put_bytes");
        if (rank == 0) {
            MPI_Request request;
            fill(sent, LONG, try);
            *received = (char)~*sent;
            MPI_Isend(sent, LONG, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
            while (*(volatile char *)received != *sent)
                continue;
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            has_helped = counter_read(copied) || counter_read(put);
        } else {
            MPI_Recv(received, LONG, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect_filled(received, LONG, try);
        }
        MPI_Allreduce(MPI_IN_PLACE, &has_helped, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    EXPECT(has_helped, "the receiver has read all by itself");
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    /* Before Open MPI starts its threads, which inherit the mask. */
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    static const test_case_t cases[] = {{"sender_away", sender_away},
                                        {"receiver_away", receiver_away},
                                        {"sender_waiting", sender_waiting},
                                        {"sender_returning", sender_returning},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
