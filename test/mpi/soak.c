/* Seeded random traffic with all modes, sizes, wildcards, datatypes and cancels, checked against
 * MPI's rules for order and content.
 *
 * TERN_TEST_SEED, SOAK_ROUNDS, SOAK_SECONDS (which outranks the rounds) and SOAK_THREADS steer it.
 * Between its calls, a thread now and then spends a while outside MPI, or in calls of the host's.
 * Two threads share each communicator, each with tags of its own; a last odd one has MPI_ANY_TAG.
 */
#include <pthread.h>
#include <unistd.h>

#include "test/support/pair.h"

enum {
    MOST_RANKS = 8,
    MOST_THREADS = 8,
    EACH = 6, /* messages from a rank to a rank in a round */
    TAGS = 3,
    ELEMENT = 6, /* bytes */
    MOST_ELEMENTS = 1 << 15,
    LAYOUTS = 3,
    MESSAGES = MOST_RANKS * EACH,
};

typedef enum { STANDARD, SYNCHRONOUS, BUFFERED, PERSISTENT, BLOCKING, MODES } send_mode_t;

static const struct {
    int extent, places[ELEMENT];
} layouts[LAYOUTS] = {{6, {0, 1, 2, 3, 4, 5}}, {8, {0, 1, 2, 5, 6, 7}}, {9, {0, 2, 3, 4, 7, 8}}};
static MPI_Datatype types[LAYOUTS];
enum { MOST_BYTES = 9 * MOST_ELEMENTS };

typedef struct message {
    uint64_t seed;
    int tag, count, layout;
    send_mode_t mode;
    bool is_cancelled;
} message_t;

typedef struct receive {
    int source, tag, layout;
    unsigned char *buffer;
    MPI_Request request;
    MPI_Status status;
} receive_t;

typedef struct worker {
    MPI_Comm comm, control;
    int index, first_tag;
    bool has_any_tag;
    uint64_t round, random;
    unsigned char *from[MESSAGES];
    MPI_Request sends[MESSAGES];
    receive_t receives[2 * MESSAGES];
    int receive_count;
    char has_gone[MESSAGES], is_due[MESSAGES];
    long delivered, cancelled;
} worker_t;

static uint64_t seed;

static uint64_t next_random(uint64_t *state, uint64_t bound)
{
    uint64_t word = *state += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    return ((word ^ word >> 27) * 0x94d049bb133111eb >> 16) % bound;
}

/* Both ends compute it. */
static message_t message_of(const worker_t *worker, int source, int destination, int number)
{
    uint64_t state = seed << 48 ^ worker->round << 16 ^ worker->index << 12 ^ source << 8 ^
                     destination << 4 ^ number;
    message_t message = {.seed = next_random(&state, UINT32_MAX)};
    message.tag = worker->first_tag + (int)next_random(&state, TAGS);
    message.count = (int)next_random(&state, 1 << next_random(&state, 16));
    message.layout = (int)next_random(&state, LAYOUTS);
    message.mode = next_random(&state, MODES);
    message.is_cancelled = message.mode != BLOCKING && !next_random(&state, 4);
    /* Only so short a one is sure to need no receive. */
    message.count %= message.mode == BLOCKING ? 9 : MOST_ELEMENTS;
    return message;
}

static size_t place_of(int layout, size_t byte)
{
    return byte / ELEMENT * layouts[layout].extent + layouts[layout].places[byte % ELEMENT];
}

/* These calls reach no code of tern's, and change counts of references that it changes too. */
static void keep_host_busy(const worker_t *worker)
{
    MPI_Datatype outer;
    MPI_Group group;
    MPI_Type_contiguous(2, types[LAYOUTS - 1], &outer);
    MPI_Comm_group(worker->comm, &group);
    MPI_Group_free(&group);
    MPI_Type_free(&outer);
}

/* The longest spells outlast a tick of the progress thread. */
static void maybe_leave(worker_t *worker)
{
    if (next_random(&worker->random, 8))
        return;
    uint64_t microseconds = next_random(&worker->random, 16 << next_random(&worker->random, 11));
    uint64_t way = next_random(&worker->random, 3);
    if (!way)
        usleep((useconds_t)microseconds);
    for (double end = MPI_Wtime() + 1e-6 * (double)microseconds; way && MPI_Wtime() < end;)
        if (way == 1 && !worker->index)
            keep_host_busy(worker);
}

static void send(worker_t *worker, int destination, int number)
{
    int at = destination * EACH + number;
    message_t message = message_of(worker, rank, destination, number);
    unsigned char *from = worker->from[at];
    for (size_t i = 0; i < (size_t)message.count * ELEMENT; i++)
        from[place_of(message.layout, i)] = pattern_byte(message.seed, i);
    __typeof__(MPI_Isend) *const starts[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Send_init};
    MPI_Datatype type = types[message.layout];
    worker->sends[at] = MPI_REQUEST_NULL;
    if (message.mode == BLOCKING)
        MPI_Send(from, message.count, type, destination, message.tag, worker->comm);
    else
        starts[message.mode](from, message.count, type, destination, message.tag, worker->comm,
                             &worker->sends[at]);
    if (message.mode == PERSISTENT)
        MPI_Start(&worker->sends[at]);
}

static bool was_cancelled(const MPI_Status *status)
{
    int cancelled;
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

static void end_send(worker_t *worker, int at)
{
    MPI_Status status;
    maybe_leave(worker);
    MPI_Wait(&worker->sends[at], &status);
    worker->has_gone[at] = (char)!was_cancelled(&status);
    if (worker->sends[at] != MPI_REQUEST_NULL)
        MPI_Request_free(&worker->sends[at]);
}

static receive_t *add_receive(worker_t *worker, int source, int tag)
{
    receive_t *receive = &worker->receives[worker->receive_count++];
    receive->source = next_random(&worker->random, 2) ? source : MPI_ANY_SOURCE;
    receive->tag = worker->has_any_tag && next_random(&worker->random, 2) ? MPI_ANY_TAG : tag;
    receive->layout = (int)next_random(&worker->random, LAYOUTS);
    return receive;
}

static void maybe_post(worker_t *worker)
{
    maybe_leave(worker);
    if (next_random(&worker->random, 3) || worker->receive_count == ranks * EACH)
        return;
    int source = (int)next_random(&worker->random, ranks);
    receive_t *receive =
        add_receive(worker, source, worker->first_tag + (int)next_random(&worker->random, TAGS));
    MPI_Irecv(receive->buffer, MOST_ELEMENTS, types[receive->layout], receive->source, receive->tag,
              worker->comm, &receive->request);
}

/* In the order of posting, a receive has the first message of its sender's that it matches. */
static void check(worker_t *worker, receive_t *receive)
{
    int source = receive->status.MPI_SOURCE, number = 0;
    EXPECT(receive->source == source || receive->source == MPI_ANY_SOURCE, "source %d", source);
    while (number < EACH && !(worker->is_due[source * EACH + number] &&
                              (receive->tag == MPI_ANY_TAG ||
                               receive->tag == message_of(worker, source, rank, number).tag)))
        number++;
    EXPECT(number < EACH, "round %llu: one too many", (unsigned long long)worker->round);
    worker->is_due[source * EACH + number] = false;
    message_t message = message_of(worker, source, rank, number);
    size_t size = (size_t)message.count * ELEMENT;
    expect_status(&receive->status, source, message.tag, (int)size);
    for (size_t i = 0; i < size; i++) {
        unsigned char *byte = &receive->buffer[place_of(receive->layout, i)];
        EXPECT(*byte == pattern_byte(message.seed, i), "round %llu: byte %zu of %zu",
               (unsigned long long)worker->round, i, size);
        *byte = 0;
    }
    expect_zeros(receive->buffer, place_of(receive->layout, size) + 8);
    worker->delivered++;
}

static void receive_rest(worker_t *worker)
{
    for (int at = 0; at < ranks * EACH;) {
        if (!worker->is_due[at]) {
            at++;
            continue;
        }
        receive_t *receive =
            add_receive(worker, at / EACH, message_of(worker, at / EACH, rank, at % EACH).tag);
        MPI_Datatype type = types[receive->layout];
        MPI_Message probed;
        if (next_random(&worker->random, 2)) {
            MPI_Mprobe(receive->source, receive->tag, worker->comm, &probed, MPI_STATUS_IGNORE);
            MPI_Mrecv(receive->buffer, MOST_ELEMENTS, type, &probed, &receive->status);
        } else {
            MPI_Recv(receive->buffer, MOST_ELEMENTS, type, receive->source, receive->tag,
                     worker->comm, &receive->status);
        }
        check(worker, receive);
    }
}

static void play_round(worker_t *worker)
{
    worker->receive_count = 0;
    for (int i = 0; i < ranks * EACH; i++) {
        maybe_post(worker);
        send(worker, i % ranks, i / ranks);
        worker->has_gone[i] = true;
    }
    for (int at = 0; at < ranks * EACH; at++) {
        maybe_post(worker);
        if (message_of(worker, rank, at / EACH, at % EACH).is_cancelled) {
            MPI_Cancel(&worker->sends[at]);
            end_send(worker, at);
            worker->cancelled += !worker->has_gone[at];
        }
    }
    MPI_Alltoall(worker->has_gone, EACH, MPI_BYTE, worker->is_due, EACH, MPI_BYTE, worker->control);
    for (receive_t *receive = worker->receives; receive < worker->receives + worker->receive_count;
         receive++) {
        MPI_Cancel(&receive->request);
        MPI_Wait(&receive->request, &receive->status);
        if (!was_cancelled(&receive->status))
            check(worker, receive);
    }
    receive_rest(worker);
    for (int at = 0; at < ranks * EACH; at++)
        end_send(worker, at);
}

static void *work(void *argument)
{
    worker_t *worker = argument;
    for (int i = 0; i < 2 * ranks * EACH; i++) {
        worker->receives[i].buffer = zeroed(MOST_BYTES + 8);
        worker->from[i / 2] = i % 2 ? worker->from[i / 2] : zeroed(MOST_BYTES);
    }
    double seconds = (double)number_in("SOAK_SECONDS", 0), start = MPI_Wtime();
    for (int goes_on = true; goes_on;) {
        play_round(worker);
        worker->round++;
        goes_on = seconds > 0 ? MPI_Wtime() - start < seconds
                              : (long)worker->round < number_in("SOAK_ROUNDS", 30);
        MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LAND, worker->control);
    }
    return NULL;
}

static void make_types(void)
{
    MPI_Type_contiguous(ELEMENT, MPI_BYTE, &types[0]);
    MPI_Type_vector(2, 3, 5, MPI_BYTE, &types[1]);
    MPI_Type_indexed(3, (const int[]){1, 3, 2}, (const int[]){0, 2, 7}, MPI_BYTE, &types[2]);
    for (int i = 0; i < LAYOUTS; i++)
        MPI_Type_commit(&types[i]);
}

static void soak(void)
{
    static worker_t workers[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    int count = (int)number_in("SOAK_THREADS", 1), room = 4 * count * ranks * EACH * MOST_BYTES;
    EXPECT(ranks <= MOST_RANKS && count <= MOST_THREADS, "fewer ranks or threads");
    seed = number_in("TERN_TEST_SEED", 1);
    make_types();
    void *attached = zeroed(room);
    MPI_Buffer_attach(attached, room);
    for (int i = 0; i < count; i++) {
        workers[i] =
            (worker_t){.index = i, .first_tag = i * TAGS, .random = seed + (rank << 8 | i)};
        workers[i].has_any_tag = i % 2 == 0 && i == count - 1;
        MPI_Comm_dup(WORLD, &workers[i].control);
        if (i % 2)
            workers[i].comm = workers[i - 1].comm;
        else
            MPI_Comm_dup(WORLD, &workers[i].comm);
    }
    for (int i = 1; i < count; i++)
        EXPECT(!pthread_create(&threads[i], NULL, work, &workers[i]), "a thread");
    work(&workers[0]);
    long totals[2] = {0};
    for (int i = 0; i < count; i++) {
        if (i)
            pthread_join(threads[i], NULL);
        totals[0] += workers[i].delivered;
        totals[1] += workers[i].cancelled;
    }
    MPI_Buffer_detach(&attached, &room);
    MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_LONG, MPI_SUM, WORLD);
    EXPECT(totals[0] && totals[1], "%ld delivered, %ld cancelled", totals[0], totals[1]);
    if (rank == 0)
        printf("soak: %ld messages delivered, %ld cancelled\n", totals[0], totals[1]);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"soak", soak}, {0}};
    bool is_threaded = number_in("SOAK_THREADS", 1) > 1;
    return run_cases(argc, argv, is_threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, cases);
}
