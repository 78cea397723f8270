/* Receives whose messages lie in the ring already, against a model of MPI's order. */
#include <sched.h>
#include <stdatomic.h>

#include "test/support/tallies.h"

enum { ROUNDS = 1500, MOST = 4, LONGEST = 1100, GUARD = 0x5a };

typedef struct message {
    int comm, tag, size;
    bool is_wanted;
    /* Its receive's */
    int room, result;
    MPI_Request request;
    MPI_Status status;
    unsigned char data[LONGEST + 1];
} message_t;

static MPI_Comm comms[2];

static int random_size(unsigned *seed)
{
    return rand_r(seed) % (rand_r(seed) % 2 ? 40 : LONGEST);
}

/* A pattern that fits one of the messages that are left, and so the oldest that it fits. */
static void receive_one(message_t *messages, int count, unsigned *seed)
{
    const message_t *aim = &messages[rand_r(seed) % count];
    while (aim->is_wanted)
        aim = &messages[rand_r(seed) % count];
    int source = rand_r(seed) % 2 ? 0 : MPI_ANY_SOURCE;
    int tag = rand_r(seed) % 2 ? aim->tag : MPI_ANY_TAG;
    message_t *match = messages;
    while (match->is_wanted || match->comm != aim->comm || (tag >= 0 && match->tag != tag))
        match++;
    match->is_wanted = true;
    match->room = rand_r(seed) % 2 ? match->size : random_size(seed);
    memset(match->data, GUARD, sizeof match->data);
    MPI_Comm comm = comms[match->comm];
    if (rand_r(seed) % 4)
        match->result =
            MPI_Recv(match->data, match->room, MPI_BYTE, source, tag, comm, &match->status);
    else
        MPI_Irecv(match->data, match->room, MPI_BYTE, source, tag, comm, &match->request);
}

static void check(message_t *message, int pattern)
{
    if (message->request != MPI_REQUEST_NULL)
        message->result = MPI_Wait(&message->request, &message->status);
    int kept = message->size < message->room ? message->size : message->room, count;
    MPI_Get_count(&message->status, MPI_BYTE, &count);
    EXPECT(message->result == (kept < message->size ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "error %d",
           message->result);
    EXPECT(count == kept && message->status.MPI_SOURCE == 0 &&
               message->status.MPI_TAG == message->tag,
           "%d bytes with the tag %d", count, message->status.MPI_TAG);
    expect_filled(message->data, kept, pattern);
    EXPECT(message->data[kept] == GUARD, "a byte after %d", kept);
}

static void in_every_order(void)
{
    /* The ranks take turns by this, since a call that waits would empty the ring. */
    atomic_int *turn;
    MPI_Win window;
    MPI_Aint bytes;
    int unit;
    MPI_Win_allocate_shared(rank ? 0 : sizeof *turn, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &turn,
                            &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &turn);
    *turn = 0;
    MPI_Comm_set_errhandler(comms[0] = MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(comms[0], &comms[1]);
    MPI_Barrier(MPI_COMM_WORLD);

    unsigned script = 1, choices = 2;
    for (int round = 0; round < ROUNDS; round++) {
        message_t messages[MOST];
        int count = 1 + rand_r(&script) % MOST;
        while (*turn != 2 * round + rank)
            sched_yield();
        for (int i = 0; i < count; i++) {
            message_t *message = &messages[i];
            *message = (message_t){.comm = rand_r(&script) % 2, .request = MPI_REQUEST_NULL};
            message->tag = rand_r(&script) % 2;
            message->size = random_size(&script);
            fill(message->data, message->size, round * MOST + i);
            if (rank == 0)
                MPI_Isend(message->data, message->size, MPI_BYTE, 1, message->tag,
                          comms[message->comm], &message->request);
        }
        *turn += rank == 0;
        for (int i = 0; i < count; i++)
            if (rank == 0)
                MPI_Wait(&messages[i].request, MPI_STATUS_IGNORE);
            else
                receive_one(messages, count, &choices);
        for (int i = 0; rank == 1 && i < count; i++)
            check(&messages[i], round * MOST + i);
        *turn += rank == 1;
    }
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"open_tallies", open_tallies},
                                        {"in_every_order", in_every_order},
                                        {"print_tallies", print_tallies},
                                        {0}};
    return run_cases(argc, argv, getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                     cases);
}
