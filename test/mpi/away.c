/* Transfers that can end only if they move while a rank, or both, make no MPI call. */
#include <stddef.h>

#include "test/support/absence.h"
#include "test/support/pair.h"

static const int SIZES[] = {8, 3001, 40001, 300007, 1500017};

/* It is the process id of the other one of the first and the last rank. */
static int other;

static void meet(void)
{
    int sender = pid_of(SENDER), receiver = pid_of(RECEIVER);
    other = rank == SENDER ? receiver : sender;
    MPI_Barrier(WORLD);
}

/* MPI does not allow this look at a receive buffer, but nothing else shows that the data is there.
 */
static void await_bytes(const volatile unsigned char *bytes, size_t size, size_t stride, int seed)
{
    for (size_t i = 0; i < size; i++)
        while (bytes[i * stride] != pattern_byte(seed, i))
            usleep(200);
}

typedef struct message {
    unsigned char *bytes;
    int size, stride;
    MPI_Datatype type;
} message_t;

static message_t message_new(int size, int stride)
{
    message_t message = {zeroed((size_t)size * stride), size, stride, MPI_DATATYPE_NULL};
    for (size_t i = 0; rank == SENDER && i < (size_t)size; i++)
        message.bytes[i * stride] = pattern_byte(size, i);
    MPI_Type_vector(size, 1, stride, MPI_BYTE, &message.type);
    MPI_Type_commit(&message.type);
    return message;
}

static void message_check_and_free(message_t *message)
{
    for (size_t i = 0; i < (size_t)message->size; i++)
        EXPECT(message->bytes[i * message->stride] == pattern_byte(message->size, i),
               "byte %zu of %d", i, message->size);
    if (message->type != MPI_DATATYPE_NULL)
        MPI_Type_free(&message->type);
    free(message->bytes);
}

/* Runs a case for each size, with contiguous and strided data on either side. */
static void for_each_message(void (*play)(message_t *))
{
    meet();
    for (int i = 0; i < 4 * COUNT_OF(SIZES); i++) {
        message_t message = message_new(SIZES[i / 4], 1 + (i >> (rank == SENDER) & 1));
        play(&message);
        message_check_and_free(&message);
    }
}

/* The request keeps the last reference to the type. */
static MPI_Request start(message_t *message)
{
    MPI_Request request;
    if (rank == SENDER)
        MPI_Issend(message->bytes, 1, message->type, RECEIVER, 1, WORLD, &request);
    else
        MPI_Irecv(message->bytes, 1, message->type, SENDER, 1, WORLD, &request);
    MPI_Type_free(&message->type);
    return request;
}

static void play_receiver_away(message_t *message)
{
    if (rank == SENDER) {
        await_signal();
        MPI_Ssend(message->bytes, 1, message->type, RECEIVER, 1, WORLD);
        send_signal(other);
        return;
    }
    MPI_Request request = start(message);
    MPI_Status status;
    send_signal(other);
    await_signal();
    MPI_Wait(&request, &status);
    expect_status(&status, SENDER, 1, message->size);
}

static void play_sender_away(message_t *message)
{
    if (rank == RECEIVER) {
        await_signal();
        MPI_Recv(message->bytes, 1, message->type, SENDER, 1, WORLD, MPI_STATUS_IGNORE);
        send_signal(other);
        return;
    }
    MPI_Request request = start(message);
    send_signal(other);
    await_signal();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The receiver stays away until the send is complete. */
static void play_both_away(message_t *message)
{
    if (rank == SENDER)
        await_signal();
    MPI_Request request = start(message);
    if (rank == RECEIVER) {
        send_signal(other);
        await_bytes(message->bytes, message->size, message->stride, message->size);
        send_signal(other);
    }
    await_signal();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == SENDER)
        send_signal(other);
}

static void receiver_away(void)
{
    for_each_message(play_receiver_away);
}

static void sender_away(void)
{
    for_each_message(play_sender_away);
}

static void both_away(void)
{
    for_each_message(play_both_away);
}

typedef enum { BY_SEND, BY_ISEND, BY_STARTALL, BY_BSEND } way_t;

static void send_all(const unsigned char *bytes, int count, int size, way_t way,
                     MPI_Request *requests)
{
    __typeof__(MPI_Isend) *const starts[] = {NULL, MPI_Isend, MPI_Send_init, MPI_Ibsend};
    for (int i = 0; i < count; i++) {
        requests[i] = MPI_REQUEST_NULL;
        if (way == BY_SEND)
            MPI_Send(bytes + (size_t)i * size, size, MPI_BYTE, RECEIVER, 1, WORLD);
        else
            starts[way](bytes + (size_t)i * size, size, MPI_BYTE, RECEIVER, 1, WORLD, &requests[i]);
    }
    if (way == BY_STARTALL)
        MPI_Startall(count, requests);
}

/* The receiver is away from its last MPI_Irecv on, and the sender from its last send. */
static void burst(int count, int size, way_t way)
{
    size_t total = (size_t)count * size;
    unsigned char *bytes = rank == SENDER ? filled(total, count) : zeroed(total);
    MPI_Request *requests = zeroed(count * sizeof(MPI_Request));
    if (rank == SENDER) {
        await_signal();
        send_all(bytes, count, size, way, requests);
        await_signal();
    } else {
        for (int i = 0; i < count; i++)
            MPI_Irecv(bytes + (size_t)i * size, size, MPI_BYTE, SENDER, 1, WORLD, &requests[i]);
        send_signal(other);
        await_bytes(bytes, total, 1, count);
        send_signal(other);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; rank == SENDER && way == BY_STARTALL && i < count; i++)
        MPI_Request_free(&requests[i]);
    free(requests);
    free(bytes);
}

/* A transport may hold the last of these back, for others to join them. */
static void held_sends(void)
{
    meet();
    for (int round = 0; round < 3; round++) {
        burst(26, 64, BY_ISEND);
        burst(26, 64, BY_STARTALL);
        burst(200, 4000, BY_ISEND);
    }
}

/* These are more than any ring holds, and than the first windows of credit allow. */
static void full_rings_and_credits(void)
{
    meet();
    burst(20000, 8, BY_ISEND);
    burst(4000, 4000, BY_ISEND);
    burst(4000, 4000, BY_SEND);
}

static void buffered_sends(void)
{
    enum { COUNT = 4, SIZE = 500000 };
    int room = COUNT * (SIZE + MPI_BSEND_OVERHEAD);
    void *attached = zeroed(room);
    MPI_Buffer_attach(attached, room);
    meet();
    burst(COUNT, SIZE, BY_BSEND);
    MPI_Buffer_detach(&attached, &room);
    free(attached);
}

static void cancel_send_to(int destination, int size)
{
    void *bytes = zeroed(size);
    MPI_Request request;
    MPI_Status status;
    int is_cancelled;
    MPI_Issend(bytes, size, MPI_BYTE, destination, 2, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    EXPECT(is_cancelled, "%d bytes", size);
    free(bytes);
}

static void cancels(void)
{
    meet();
    if (rank == RECEIVER)
        send_signal(other);
    await_signal();
    for (int i = 0; rank == SENDER && i < COUNT_OF(SIZES); i++)
        cancel_send_to(RECEIVER, SIZES[i]);
    if (rank == SENDER)
        send_signal(other);
}

/* It is the first case, on four ranks. Ranks 0 and 1 have never dealt with rank 3. */
static void first_contact(void)
{
    enum { SIZE = 300007, MIDDLE = 2 };
    int pids[4] = {getpid()};
    if (rank == MIDDLE) {
        for (int i = 0; i < ranks; i++)
            if (i != MIDDLE)
                MPI_Recv(&pids[i], 1, MPI_INT, i, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < ranks; i++)
            if (i != MIDDLE)
                MPI_Ssend(pids, ranks, MPI_INT, i, 0, WORLD);
        return;
    }
    MPI_Send(pids, 1, MPI_INT, MIDDLE, 0, WORLD);
    MPI_Recv(pids, ranks, MPI_INT, MIDDLE, 0, WORLD, MPI_STATUS_IGNORE);
    unsigned char *bytes = rank == RECEIVER ? zeroed(SIZE) : filled(SIZE, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == RECEIVER) {
        MPI_Irecv(bytes, SIZE, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, &request);
        send_signal(pids[0]);
    }
    await_signal();
    if (rank == 0)
        MPI_Ssend(bytes, SIZE, MPI_BYTE, RECEIVER, 1, WORLD);
    if (rank == 1)
        cancel_send_to(RECEIVER, SIZE);
    if (rank != RECEIVER)
        send_signal(pids[rank ? RECEIVER : 1]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled(bytes, SIZE, 1);
    free(bytes);
}

enum { LONG_ACCESS = 100000 };

typedef struct exposed {
    long word;
    struct {
        double value;
        int index;
    } pair;
    unsigned char bytes[2 * LONG_ACCESS];
} exposed_t;

static void access_bytes(MPI_Win window, MPI_Aint at, int size, int stride)
{
    unsigned char *from = filled(size, size + stride), *to = zeroed((size_t)2 * size);
    MPI_Datatype there, here;
    MPI_Type_vector(size, 1, stride, MPI_BYTE, &there);
    MPI_Type_vector(size, 1, 2, MPI_BYTE, &here);
    MPI_Type_commit(&there);
    MPI_Type_commit(&here);
    MPI_Put(from, size, MPI_BYTE, RECEIVER, at, 1, there, window);
    MPI_Win_flush(RECEIVER, window);
    MPI_Request request;
    MPI_Rget(to, 1, here, RECEIVER, at, 1, there, window, &request);
    MPI_Type_free(&there);
    MPI_Type_free(&here);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < (size_t)size; i++)
        EXPECT(to[2 * i] == from[i], "byte %zu of %d, stride %d", i, size, stride);
    free(from);
    free(to);
}

static void access_absent_target(MPI_Win window, MPI_Aint base)
{
    long old = -1;
    __typeof__(((exposed_t *)0)->pair) pair = {2.5, 7};
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, RECEIVER, 0, window);
    MPI_Accumulate(&(long){5}, 1, MPI_LONG, RECEIVER, base, 1, MPI_LONG, MPI_SUM, window);
    MPI_Win_flush(RECEIVER, window);
    MPI_Compare_and_swap(&(long){9}, &(long){5}, &old, MPI_LONG, RECEIVER, base, window);
    MPI_Accumulate(&pair, 1, MPI_DOUBLE_INT, RECEIVER, base + (MPI_Aint)offsetof(exposed_t, pair),
                   1, MPI_DOUBLE_INT, MPI_MAXLOC, window);
    for (int i = 0; i < 4; i++)
        access_bytes(window, base + (MPI_Aint)offsetof(exposed_t, bytes), i / 2 ? LONG_ACCESS : 100,
                     1 + i % 2);
    MPI_Win_unlock(RECEIVER, window);
    EXPECT(old == 5, "%ld", old);
}

static void target_away(void)
{
    meet();
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        exposed_t *exposed = zeroed(sizeof *exposed);
        MPI_Win window;
        MPI_Aint base = 0;
        if (is_dynamic) {
            MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
            MPI_Win_attach(window, exposed, sizeof *exposed);
            MPI_Get_address(exposed, &base);
            MPI_Bcast(&base, 1, MPI_AINT, RECEIVER, WORLD);
        } else {
            MPI_Win_create(exposed, sizeof *exposed, 1, MPI_INFO_NULL, WORLD, &window);
        }
        if (rank == RECEIVER)
            send_signal(other);
        await_signal();
        if (rank == SENDER) {
            access_absent_target(window, base);
            send_signal(other);
        }
        MPI_Win_free(&window);
        EXPECT(rank == SENDER || (exposed->word == 9 && exposed->pair.index == 7), "%ld and %d",
               exposed->word, exposed->pair.index);
        free(exposed);
    }
}

/* A short put waits in a batch for the origin's next poll. */
static void origin_away(void)
{
    static unsigned char exposed[100], from[sizeof exposed];
    MPI_Win window;
    meet();
    MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == SENDER) {
        fill(from, sizeof from, 3);
        MPI_Put(from, sizeof from, MPI_BYTE, RECEIVER, 0, sizeof from, MPI_BYTE, window);
        await_signal();
    } else {
        await_bytes(exposed, sizeof exposed, 1, 3);
        send_signal(other);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

/* The thread's polls are no sign that the application waits for something behind the flood. */
static void flood_stays_within_budget(void)
{
    enum { SIZE = 1000, COUNT = 20000 };
    static char bytes[SIZE];
    counter_t peak = counter_open("pml_tern_unexpected_peak");
    counter_t raises = counter_open("pml_tern_budget_raises");
    MPI_Barrier(WORLD);
    if (rank == RECEIVER) {
        usleep(1500000);
        EXPECT(!counter_read(raises) && counter_read(peak) < 1 << 20, "%llu raises, %llu bytes",
               counter_read(raises), counter_read(peak));
    }
    for (int i = 0; i < COUNT; i++)
        pass_filled(SENDER, RECEIVER, 1, bytes, SIZE, i);
}

static void compute_until_signal(void)
{
    sigset_t signals = absence_signals();
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) < 0)
        continue;
}

/* On shm a thread that takes its application's core first leaves such messages alone. */
static void both_computing(void)
{
    meet();
    for (int round = 0; round < 20; round++) {
        message_t message = message_new(300007, 1 + round % 2);
        MPI_Request request = start(&message);
        if (rank == RECEIVER) {
            while (((volatile unsigned char *)message.bytes)[0] != pattern_byte(message.size, 0))
                continue;
            send_signal(other);
        } else {
            compute_until_signal();
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        message_check_and_free(&message);
        MPI_Barrier(WORLD);
    }
}

/* On shm, the receiver's thread only tells the sender where the message goes. */
static void blocked_sender_copies(void)
{
    enum { SIZE = 4 << 20, ROUNDS = 6 };
    counter_t put = counter_open("pml_tern_put_bytes");
    counter_t moved = counter_open("pml_tern_progress_thread_bytes");
    meet();
    for (int round = 0; round < ROUNDS; round++) {
        message_t message = message_new(SIZE, 1);
        play_receiver_away(&message);
        message_check_and_free(&message);
    }
    unsigned long long most_eager = ROUNDS << 16;
    EXPECT(rank == SENDER ? counter_read(put) > (size_t)ROUNDS * SIZE - most_eager
                          : counter_read(moved) < most_eager,
           "%llu bytes put, %llu moved by the thread", counter_read(put), counter_read(moved));
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"first_contact", first_contact},
                                        {"receiver_away", receiver_away},
                                        {"sender_away", sender_away},
                                        {"both_away", both_away},
                                        {"both_computing", both_computing},
                                        {"held_sends", held_sends},
                                        {"full_rings_and_credits", full_rings_and_credits},
                                        {"buffered_sends", buffered_sends},
                                        {"cancels", cancels},
                                        {"target_away", target_away},
                                        {"origin_away", origin_away},
                                        {"flood_stays_within_budget", flood_stays_within_budget},
                                        {"blocked_sender_copies", blocked_sender_copies},
                                        {0}};
    absence_prepare();
    return run_cases(argc, argv, number_in("THREADS", 0) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                     cases);
}
