/* Who moves a message over shm, by which of the two ranks is waiting for it. */
#include "test/support/absence.h"

enum { SIZE = 200000 };
static char data[SIZE];

/* The sender makes no MPI call until the receiver has the message. */
static void sender_away(void)
{
    int pid = pid_of(0);
    if (rank == 0) {
        MPI_Request request;
        fill(data, SIZE, 1);
        MPI_Isend(data, SIZE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
        await_signal();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        counter_t got = counter_open("pml_tern_got_bytes");
        MPI_Recv(data, SIZE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect_filled(data, SIZE, 1);
        EXPECT(counter_read(got) == SIZE, "%llu", counter_read(got));
        send_signal(pid);
    }
}

/* The receiver reads within MPI_Irecv, and makes no other call until the send is complete. */
static void receiver_away(void)
{
    int pid = pid_of(1);
    MPI_Request request;
    if (rank == 0) {
        fill(data, SIZE, 3);
        MPI_Isend(data, SIZE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
        for (int is_done = 0; !is_done;)
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        send_signal(pid);
    } else {
        MPI_Probe(0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, SIZE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
        await_signal();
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
        EXPECT(counter_read(copied) > SIZE, "%llu", counter_read(copied));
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

/* Rank 0 starts more medium sends than there is room or credit for while rank 1 is away, and is
 * then away itself until all have arrived. Further ranks only make the window and the area smaller.
 */
static void both_away(void)
{
    enum { MOST = 300, TOTAL = 4 << 20 };
    static char buffer[TOTAL];
    static MPI_Request requests[MOST];
    int sender = pid_of(0), receiver = pid_of(1);
    for (int size = 16000; size < 65536; size += 22000) {
        int count = TOTAL / size;
        if (rank == 0)
            fill(buffer, TOTAL, size);
        for (int i = 0; rank == 1 && i < count; i++)
            MPI_Irecv(buffer + (size_t)i * size, size, MPI_BYTE, 0, i, MPI_COMM_WORLD,
                      &requests[i]);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1) {
            send_signal(sender);
            await_signal();
            MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
            expect_filled(buffer, (size_t)count * size, size);
            send_signal(sender);
        } else if (rank == 0) {
            await_signal();
            for (int i = 0; i < count; i++)
                MPI_Isend(buffer + (size_t)i * size, size, MPI_BYTE, 1, i, MPI_COMM_WORLD,
                          &requests[i]);
            send_signal(receiver);
            await_signal();
            MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

enum { LARGE = 8 << 20 };
static char first[LARGE], second[LARGE];

/* The sender waits for one of its two sends, and is then away until both have arrived. */
static void sender_waiting_for_another(void)
{
    int sender = pid_of(0);
    MPI_Request requests[2];
    if (rank == 0) {
        fill(second, LARGE, 5);
        MPI_Isend(first, LARGE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(second, LARGE, MPI_BYTE, 1, 2, MPI_COMM_WORLD, &requests[1]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        await_signal();
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    } else {
        MPI_Probe(0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        usleep(20000);
        MPI_Irecv(first, LARGE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(second, LARGE, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        expect_filled(second, LARGE, 5);
        send_signal(sender);
    }
}

/* The receiver answers a blocking send within MPI_Irecv, and is then away until that has returned.
 */
static void receiver_leaving(void)
{
    int receiver = pid_of(1);
    MPI_Request request;
    if (rank == 0) {
        fill(first, LARGE, 6);
        MPI_Send(first, LARGE, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
        send_signal(receiver);
    } else {
        MPI_Probe(0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(first, LARGE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
        await_signal();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_filled(first, LARGE, 6);
    }
}

/* No trial of a get makes a medium send wait for a receiver that is outside MPI. */
static void medium_to_absent_receiver(void)
{
    enum { MEDIUM = 32000, ROUNDS = 150 };
    int sender = pid_of(0), receiver = pid_of(1);
    counter_t timed = counter_open("pml_tern_timed_messages");
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            await_signal();
            MPI_Send(data, MEDIUM, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
            send_signal(receiver);
        } else {
            send_signal(sender);
            await_signal();
            MPI_Recv(data, MEDIUM, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    EXPECT(rank || counter_read(timed), "no trial has been held");
}

/* Medium messages that come before their receives mostly stay with their sender. */
static void medium_flood_stays_away(void)
{
    enum { MEDIUM = 60000, COUNT = LARGE / MEDIUM };
    static MPI_Request requests[COUNT];
    int sender = pid_of(0), receiver = pid_of(1);
    counter_t kept = counter_open("pml_tern_unexpected_bytes");
    if (rank == 0) {
        fill(first, LARGE, 7);
        await_signal();
        for (int i = 0; i < COUNT; i++)
            MPI_Isend(first + (size_t)i * MEDIUM, MEDIUM, MPI_BYTE, 1, i, MPI_COMM_WORLD,
                      &requests[i]);
        send_signal(receiver);
    } else {
        send_signal(sender);
        await_signal();
        MPI_Probe(0, COUNT - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(counter_read(kept) < 2 << 20, "%llu bytes", counter_read(kept));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; rank == 1 && i < COUNT; i++)
        MPI_Irecv(first + (size_t)i * MEDIUM, MEDIUM, MPI_BYTE, 0, i, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    expect_filled(first, (size_t)COUNT * MEDIUM, 7);
}

int main(int argc, char **argv)
{
    absence_prepare();
    static const test_case_t cases[] = {{"sender_away", sender_away},
                                        {"receiver_away", receiver_away},
                                        {"sender_waiting", sender_waiting},
                                        {"sender_returning", sender_returning},
                                        {"both_away", both_away},
                                        {"sender_waiting_for_another", sender_waiting_for_another},
                                        {"receiver_leaving", receiver_leaving},
                                        {"medium_to_absent_receiver", medium_to_absent_receiver},
                                        {"medium_flood_stays_away", medium_flood_stays_away},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
