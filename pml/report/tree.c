/* Compares clocks, finds the last rank, and gathers records. */
#include "pml/report/tree.h"

#include "pml/engine/peers.h"
#include "pml/engine/wait.h"
#include "pml/protocol/receiver.h"
#include "pml/protocol/sender.h"
#include "util/clock.h"

enum { TREE_TAG = INT32_MIN + 1, CLOCK_ROUNDS = 8 };

static size_t own_rank(void)
{
    return (size_t)tern_host_rank(tern_host_self());
}

static size_t parent_of(size_t rank)
{
    return rank & (rank - 1);
}

/* A rank's subtree is itself and the ranks that follow it. Its children are at powers of two. */
static size_t subtree_size(size_t rank)
{
    size_t size = tern_host_job_size();
    return rank ? tern_min(rank & -rank, size - rank) : size;
}

static tern_request_t *request_for(bool is_send, void *data, size_t size)
{
    tern_request_t *request = tern_request_new(MPI_COMM_WORLD, is_send);
    request->buffer = (tern_buffer_t){.base = data, .size = size};
    return request;
}

/* It is synchronous, so that no rank has to keep what it has not asked for. */
static void send_to(size_t rank, void *data, size_t size)
{
    tern_request_t *send = request_for(true, data, size);
    send->posted.wanted = (tern_envelope_t){(int)rank, TREE_TAG};
    tern_sender_start(send, tern_comm_peer_of(MPI_COMM_WORLD, (int)rank), true, NULL);
    tern_wait_and_recycle(send, MPI_STATUS_IGNORE);
}

static void receive_from(size_t rank, void *data, size_t size)
{
    tern_request_t *receive = request_for(false, data, size);
    tern_receiver_post(receive, (int)rank, TREE_TAG, MPI_COMM_WORLD);
    tern_wait_and_recycle(receive, MPI_STATUS_IGNORE);
}

/* The parent has read its clock between two readings of this one, which bound the offset. */
static int64_t ask_parent_for_offset(size_t parent)
{
    int64_t least = INT64_MIN, most = INT64_MAX;
    for (int round = 0; round < CLOCK_ROUNDS; round++) {
        int64_t before = tern_now(), theirs = 0;
        send_to(parent, &theirs, sizeof theirs);
        receive_from(parent, &theirs, sizeof theirs);
        int64_t after = tern_now();
        least = theirs - after > least ? theirs - after : least;
        most = theirs - before < most ? theirs - before : most;
    }
    return least <= 0 && most >= 0 ? 0 : least + (most - least) / 2;
}

int64_t tern_tree_clock_offset(void)
{
    size_t rank = own_rank(), count = subtree_size(rank);
    int64_t offset = rank ? ask_parent_for_offset(parent_of(rank)) : 0, time;
    for (size_t child = count > 1 ? (size_t)1 << tern_log2(count - 1) : 0; child; child /= 2) {
        for (int round = 0; round < CLOCK_ROUNDS; round++) {
            receive_from(rank + child, &time, sizeof time);
            time = tern_now() + offset;
            send_to(rank + child, &time, sizeof time);
        }
    }
    return offset;
}

tern_ranked_time_t tern_tree_latest(int64_t time)
{
    size_t rank = own_rank(), count = subtree_size(rank);
    tern_ranked_time_t latest = {time, (int64_t)rank}, theirs;
    for (size_t child = 1; child < count; child *= 2) {
        receive_from(rank + child, &theirs, sizeof theirs);
        latest = theirs.time > latest.time ? theirs : latest;
    }
    if (rank) {
        send_to(parent_of(rank), &latest, sizeof latest);
        receive_from(parent_of(rank), &latest, sizeof latest);
    }
    for (size_t child = 1; child < count; child *= 2)
        send_to(rank + child, &latest, sizeof latest);
    return latest;
}

void tern_tree_gather(tern_rank_record_t *record, size_t size,
                      void (*take)(size_t rank, tern_rank_record_t *record, void *data), void *data)
{
    size_t rank = own_rank(), count = subtree_size(rank);
    for (size_t i = 0; i < count; i++) {
        if (i)
            receive_from(rank + ((size_t)1 << tern_log2(i)), record, size);
        if (rank)
            send_to(parent_of(rank), record, size);
        else
            take(i, record, data);
    }
}
