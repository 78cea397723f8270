/* Finds a run of send numbers in which a wait covers every send. */
#include "pml/api/wait_state.h"

/* Numbers wrap, and those that are in use lie within this of the latest. */
#define FAR_BACK (UINT32_C(1) << 30)

typedef struct census {
    uint32_t latest;
    uint32_t oldest_age, newest_age, first_age; /* counted back from the latest */
    uint32_t numbered, pending;
    bool has_collective;
} census_t;

static census_t census_of(size_t count, ompi_request_t *const *requests)
{
    census_t census = {(uint32_t)tern_count_get(&tern_engine.last_send_number),
                       .newest_age = UINT32_MAX};
    for (size_t i = 0; i < count; i++) {
        const tern_request_t *send = tern_request_behind(requests[i]);
        census.has_collective |=
            requests[i]->req_type == OMPI_REQUEST_COLL && tern_is_pending(requests[i]);
        if (!send || !send->is_send || !tern_is_active(requests[i]))
            continue;
        /* Another thread's poll may give a throttled send its number. */
        tern_lock(send->transfer.peer->lock);
        uint32_t number = send->transfer.number;
        bool is_pending = send->transfer.id && !tern_is_complete(requests[i]);
        tern_unlock(send->transfer.peer->lock);
        if (!number)
            continue;
        uint32_t age = census.latest - number;
        census.oldest_age = (uint32_t)tern_max(census.oldest_age, age);
        census.newest_age = (uint32_t)tern_min(census.newest_age, age);
        census.numbered++;
        if (is_pending && !census.pending++)
            census.first_age = age;
    }
    return census;
}

static uint64_t run_of(uint32_t first, uint32_t count)
{
    return (uint64_t)first << 32 | count;
}

static uint64_t covered_run(census_t census)
{
    bool covers_own = census.pending == tern_count_get(&tern_engine.unanswered_sends);
    /* A collective's sends are the host's, and it starts more during the wait. */
    if (covers_own && census.has_collective)
        return run_of(census.latest - FAR_BACK, 2 * FAR_BACK);
    if (!census.pending)
        return 0;
    uint32_t span = census.oldest_age - census.newest_age + 1;
    if (span == census.numbered ||
        (covers_own && !tern_count_get(&tern_engine.collective_requests)))
        return run_of(census.latest - census.oldest_age, span);
    return run_of(census.latest - census.first_age, 1);
}

/* A neighbour's progress thread may have postponed a message for which nobody was waiting. */
static void wake_absent_receivers(size_t count, ompi_request_t *const *requests)
{
    for (size_t i = 0; i < count; i++) {
        const tern_request_t *send = tern_request_behind(requests[i]);
        if (send && send->is_send && tern_is_pending(requests[i]) &&
            tern_peer_is_away(send->transfer.peer))
            tern_peer_wake_progress_thread(send->transfer.peer);
    }
}

uint64_t tern_show_awaited_sends_slowly(size_t count, ompi_request_t *const *requests)
{
    uint64_t run = tern_transports.wait_state ? covered_run(census_of(count, requests)) : 0;
    if (run) {
        atomic_store_explicit(&tern_transports.wait_state->sends, run, memory_order_relaxed);
        wake_absent_receivers(count, requests);
    }
    return run;
}
