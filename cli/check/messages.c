/* Checks messages, at sizes on both sides of each limit between tern's protocols. */
#include <string.h>

#include "cli/check/checks.h"
#include "cli/check/route.h"
#include "util/base.h"

enum {
    MOST_MESSAGES = 64,
    /* A higher limit is taken for this, so that each check's messages fit into the buffers. */
    HIGHEST_LIMIT = 1 << 20,
    /* This is long enough for zero copy, and for a stripe on each of four rails. */
    LONG = (2 << 20) + 5,
    BLOCK = 24,
    STRIDE = 40,
};

typedef struct limits {
    int eager, medium;
} limits_t;

typedef struct batch {
    int count;
    tern_span_t spans[MOST_MESSAGES];
} batch_t;

typedef int (*send_t)(const void *, int, MPI_Datatype, int, int, MPI_Comm);

static limits_t limits_of(const tern_pair_t *pair, int sender)
{
    const tern_route_t *route = &pair->routes[sender];
    return (limits_t){(int)tern_min((size_t)route->eager_limit, HIGHEST_LIMIT),
                      (int)tern_min((size_t)route->medium_limit, HIGHEST_LIMIT)};
}

static void add(tern_pair_t *pair, batch_t *batch, int size)
{
    tern_span_t *span = &batch->spans[batch->count];
    *span = batch->count++ ? tern_span_after(span[-1], size) : tern_span_first(size);
    tern_pair_prepare(pair, *span);
}

/* The short messages are many, so that they share packets where the transport has them do so. */
static batch_t prepare_mixture(tern_pair_t *pair, limits_t limits)
{
    batch_t batch = {0};
    while (batch.count < MOST_MESSAGES - 3)
        add(pair, &batch, 7 * batch.count);
    add(pair, &batch, limits.eager);
    add(pair, &batch, limits.medium);
    add(pair, &batch, limits.medium + LONG / 8);
    return batch;
}

static void start_sends(tern_pair_t *pair, const batch_t *batch, MPI_Request *requests)
{
    for (int i = 0; i < batch->count; i++)
        MPI_Isend(pair->source + batch->spans[i].offset, batch->spans[i].size, MPI_BYTE,
                  pair->other, i, pair->comm, &requests[i]);
}

/* The last comes first, so that matching has to search. */
static void start_receives(tern_pair_t *pair, const batch_t *batch, MPI_Request *requests)
{
    for (int i = batch->count; i-- > 0;)
        MPI_Irecv(pair->landing + batch->spans[i].offset, batch->spans[i].size, MPI_BYTE,
                  pair->other, i, pair->comm, &requests[i]);
}

static void finish_receives(tern_pair_t *pair, const batch_t *batch, MPI_Request *requests)
{
    MPI_Waitall(batch->count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < batch->count; i++)
        tern_pair_verify(pair, batch->spans[i]);
}

/* Moves one message, whose receive is posted before it is sent. */
static void move(tern_pair_t *pair, int sender, send_t send, tern_span_t span, int count,
                 MPI_Datatype type)
{
    MPI_Request receive;
    if (pair->side == sender) {
        tern_pair_meet(pair);
        send(pair->source + span.offset, count, type, pair->other, 0, pair->comm);
        return;
    }
    MPI_Irecv(pair->landing + span.offset, count, type, pair->other, 0, pair->comm, &receive);
    tern_pair_meet(pair);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    tern_pair_verify(pair, span);
}

static void move_bytes(tern_pair_t *pair, int sender, send_t send, int size)
{
    tern_span_t span = tern_span_first(size);
    span.offset += size % 8;
    tern_pair_prepare(pair, span);
    move(pair, sender, send, span, size, MPI_BYTE);
}

static void check_eager(tern_pair_t *pair, int sender, limits_t limits)
{
    for (int size = 0; size < limits.eager; size = 2 * size + 1)
        move_bytes(pair, sender, MPI_Send, size);
    move_bytes(pair, sender, MPI_Send, limits.eager);
}

static void check_medium(tern_pair_t *pair, int sender, limits_t limits)
{
    if (limits.medium <= limits.eager)
        return;
    move_bytes(pair, sender, MPI_Send, limits.eager + 1);
    move_bytes(pair, sender, MPI_Send, (limits.eager + limits.medium + 1) / 2);
    move_bytes(pair, sender, MPI_Send, limits.medium);
}

static void check_rendezvous(tern_pair_t *pair, int sender, limits_t limits)
{
    move_bytes(pair, sender, MPI_Send, limits.medium + 1);
    move_bytes(pair, sender, MPI_Send, limits.medium + LONG / 8);
    move_bytes(pair, sender, MPI_Send, LONG);
}

static void move_blocks(tern_pair_t *pair, int sender, int blocks)
{
    MPI_Datatype type;
    MPI_Type_vector(blocks, BLOCK, STRIDE, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    tern_span_t span = tern_span_first(blocks * STRIDE);
    tern_pair_prepare(pair, span);
    for (int gap = span.offset + BLOCK; gap < span.offset + span.size; gap += STRIDE)
        memcpy(pair->expected + gap, pair->landing + gap, STRIDE - BLOCK);
    move(pair, sender, MPI_Send, span, 1, type);
    MPI_Type_free(&type);
}

static void check_strided(tern_pair_t *pair, int sender, limits_t limits)
{
    move_blocks(pair, sender, 10);
    move_blocks(pair, sender, limits.medium / BLOCK);
    move_blocks(pair, sender, (limits.medium + LONG / 8) / BLOCK);
}

static void check_synchronous(tern_pair_t *pair, int sender, limits_t limits)
{
    const int sizes[] = {0, 8, limits.eager, limits.medium, limits.medium + LONG / 8};
    for (size_t i = 0; i < TERN_COUNT_OF(sizes); i++)
        move_bytes(pair, sender, MPI_Ssend, sizes[i]);
}

/* Messages keep their order, so all have arrived by the time that the ranks have met. */
static void check_unexpected(tern_pair_t *pair, int sender, limits_t limits)
{
    batch_t batch = prepare_mixture(pair, limits);
    MPI_Request requests[MOST_MESSAGES];
    if (pair->side == sender) {
        start_sends(pair, &batch, requests);
        tern_pair_meet(pair);
        MPI_Waitall(batch.count, requests, MPI_STATUSES_IGNORE);
    } else {
        tern_pair_meet(pair);
        start_receives(pair, &batch, requests);
        finish_receives(pair, &batch, requests);
    }
}

/* Both ranks send at once, each time at the sizes that suit one of them. */
static void check_exchange(tern_pair_t *pair, int sender, limits_t limits)
{
    (void)sender;
    batch_t batch = prepare_mixture(pair, limits);
    MPI_Request sends[MOST_MESSAGES], receives[MOST_MESSAGES];
    start_receives(pair, &batch, receives);
    tern_pair_meet(pair);
    start_sends(pair, &batch, sends);
    finish_receives(pair, &batch, receives);
    MPI_Waitall(batch.count, sends, MPI_STATUSES_IGNORE);
}

void tern_check_messages(tern_pair_t *pair)
{
    static const struct {
        tern_check_t check;
        void (*run)(tern_pair_t *pair, int sender, limits_t limits);
    } checks[] = {
        {TERN_CHECK_EAGER, check_eager},
        {TERN_CHECK_MEDIUM, check_medium},
        {TERN_CHECK_RENDEZVOUS, check_rendezvous},
        {TERN_CHECK_STRIDED, check_strided},
        {TERN_CHECK_SYNCHRONOUS, check_synchronous},
        {TERN_CHECK_UNEXPECTED, check_unexpected},
        {TERN_CHECK_EXCHANGE, check_exchange},
    };
    tern_protocol_counts_t before = tern_protocol_counts();
    for (size_t i = 0; i < TERN_COUNT_OF(checks); i++) {
        tern_pair_begin(pair, checks[i].check);
        for (int sender = 0; sender < 2; sender++)
            checks[i].run(pair, sender, limits_of(pair, sender));
        /* A rank that went ahead would blame a hang on the next check. */
        tern_pair_meet(pair);
    }
    pair->findings.protocols = tern_protocols_since(&before);
}
