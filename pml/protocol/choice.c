/* Keeps a peer's tuners, and gives them the two sides' times as one cost. */
#include "pml/protocol/choice.h"

#include "pml/engine/peers.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/packets.h"
#include "pml/protocol/transfer.h"
#include "util/memory.h"

enum {
    FIRST_CLASS_LOG = 12, /* each class is a doubling, and the last has no end */
    CLASSES = 12,
    SAMPLES = 16,
    FOLLOWING_SENDS = 128, /* after the latest message that has led */
    /* Until so many bytes have been sent, there is little to gain, and a copy would be timed
     * with its page faults. */
    UNTUNED_BYTES = 1 << 20,
    /* These are in nanoseconds. */
    HANDSHAKE_TIME = 250, /* what a medium message loses by wanting an answer */
    LONGEST_WAIT = 600,
};

typedef struct sample {
    tern_tuner_t *tuner; /* null if the entry is free */
    tern_count_t nanoseconds;
    size_t size;
    uint32_t number;
    uint8_t variant;
    bool is_busy;
} sample_t;

typedef struct tern_protocol_tuners {
    tern_lock_t lock;
    size_t sample_count;
    sample_t samples[SAMPLES];       /* the latest */
    tern_tuner_t tuners[CLASSES][2]; /* by whether this rank is receiving too */
    struct {
        uint8_t variant, sends_left;
    } leads[CLASSES];
} tuners_t;

static tuners_t *tuners_of(tern_peer_t *peer)
{
    tuners_t *tuners = peer->tuners, *earlier = NULL;
    if (TERN_LIKELY(tuners))
        return tuners;
    tuners = tern_calloc(1, sizeof *tuners);
    if (atomic_compare_exchange_strong(&peer->tuners, &earlier, tuners))
        return tuners;
    free(tuners);
    return earlier;
}

static bool is_receiving_too(tern_context_t *context)
{
    const tern_worker_t *worker = context->worker;
    if (tern_count_get(&worker->inflow))
        return true;
    if (tern_count_get(&worker->last_receive_size) <= TERN_LONG_RECEIVE_ABOVE)
        return false;
    tern_lock(&context->lock);
    bool has_posted = !tern_posted_is_empty(&context->posted);
    tern_unlock(&context->lock);
    return has_posted;
}

/* A receiver that has just sent by a get needs a moment to hear of its end, and to begin its wait.
 */
static bool receiver_is_waiting(const tern_peer_t *peer)
{
    const atomic_bool *is_waiting = &peer->wait_state->has_long_receive;
    for (int64_t end = 0; !atomic_load_explicit(is_waiting, memory_order_relaxed);) {
        int64_t now = tern_now();
        if (end && now > end)
            return false;
        end = end ? end : now + LONGEST_WAIT;
    }
    return true;
}

static bool is_untuned(tern_peer_t *peer, size_t size)
{
    if (TERN_LIKELY(tern_count_get(&peer->untuned_bytes) >= UNTUNED_BYTES))
        return false;
    tern_count_add(&peer->untuned_bytes, (int64_t)tern_min(size, UNTUNED_BYTES));
    return true;
}

static size_t class_of(size_t size)
{
    size_t size_class = tern_log2(tern_max(size - 1, 1 << FIRST_CLASS_LOG)) - FIRST_CLASS_LOG;
    return tern_min(size_class, CLASSES - 1);
}

static tern_tuner_t *tuner_for(tuners_t *tuners, size_t size, bool is_busy)
{
    return &tuners->tuners[class_of(size)][is_busy];
}

void tern_choice_note_lead(tern_peer_t *peer, size_t size, uint16_t flags)
{
    tuners_t *tuners = tuners_of(peer);
    tern_lock(&tuners->lock);
    tuners->leads[class_of(size)].variant = flags & TERN_FLAG_WANTS_SPLIT ? TERN_BY_SPLIT
                                            : flags & TERN_FLAG_WANTS_GET ? TERN_BY_GET
                                                                          : TERN_BY_COPY;
    tuners->leads[class_of(size)].sends_left = FOLLOWING_SENDS;
    tern_unlock(&tuners->lock);
}

/* With a copy one way and a get the other, one rank has three quarters of the work. So the lower
 * rank chooses for both. The tuners are locked. */
static tern_choice_t choose_in_exchange(tuners_t *tuners, size_t size, unsigned allowed)
{
    size_t size_class = class_of(size);
    uint8_t led = tuners->leads[size_class].variant;
    if (!tuners->leads[size_class].sends_left || !(allowed >> led & 1))
        return tern_tuner_choose(tuner_for(tuners, size, true), allowed);
    tuners->leads[size_class].sends_left--;
    return (tern_choice_t){.variant = led};
}

bool tern_choose_plain_copy(tern_context_t *context, tern_peer_t *peer, size_t size)
{
    if (tern_settings.protocol == TERN_PROTOCOL_ALTERNATE)
        return false;
    if (opal_progress_yield_when_idle || is_untuned(peer, size))
        return true;
    tuners_t *tuners = tuners_of(peer);
    tern_tuner_t *tuner = tuner_for(tuners, size, is_receiving_too(context));
    tern_lock(&tuners->lock);
    bool is_plain = tuner->quiet_uses && tuner->best == TERN_BY_COPY;
    if (is_plain)
        tern_tuner_choose(tuner, 0);
    tern_unlock(&tuners->lock);
    return is_plain;
}

static tern_protocol_choice_t begin_sample(tuners_t *tuners, sample_t sample)
{
    sample_t *entry = &tuners->samples[tuners->sample_count++ % SAMPLES];
    entry->tuner = sample.tuner;
    tern_count_set(&entry->nanoseconds, 0);
    entry->size = sample.size;
    entry->number = tern_next_send_number();
    entry->variant = sample.variant;
    entry->is_busy = sample.is_busy;
    tern_count_add(&tern_counters.timed_messages, 1);
    return (tern_protocol_choice_t){
        .variant = sample.variant, .number = entry->number, .stopwatch = &entry->nanoseconds};
}

/* Here the other side is mostly not running, and what counts is the number of turns on the cores,
 * which no stopwatch would show. A copy needs few only if it finds room beside other senders'. */
static tern_protocol_variant_t choose_on_shared_cores(tern_peer_t *peer, size_t size)
{
    enum { SENDERS_AT_ONCE = 3 };
    tern_lock(peer->lock);
    bool is_copied = tern_peer_sends_unasked(peer, size) ||
                     tern_peer_has_room(peer, SENDERS_AT_ONCE * tern_min(size, TERN_GIB));
    tern_unlock(peer->lock);
    return is_copied ? TERN_BY_COPY : TERN_BY_GET;
}

tern_protocol_choice_t tern_choose_protocol(const tern_request_t *send, tern_peer_t *peer)
{
    size_t size = send->buffer.size;
    bool alternates = tern_settings.protocol == TERN_PROTOCOL_ALTERNATE;
    tern_protocol_choice_t chosen = {TERN_BY_COPY};
    if (!alternates && opal_progress_yield_when_idle)
        return (tern_protocol_choice_t){.variant = choose_on_shared_cores(peer, size)};
    if (!alternates && is_untuned(peer, size))
        return chosen;
    tuners_t *tuners = tuners_of(peer);
    bool is_busy = is_receiving_too(tern_context_of(send->super.req_mpi_object.comm));
    tern_tuner_t *tuner = tuner_for(tuners, size, is_busy);
    /* A split shares the work out and saves none, so two busy sides gain nothing by it. */
    bool may_split =
        !tern_peer_sends_unasked(peer, size) && peer->rails[0].can_put && (!is_busy || alternates);
    unsigned count = may_split ? TERN_VARIANTS : TERN_BY_SPLIT;
    bool is_exchange = is_busy && !tern_peer_sends_unasked(peer, size);

    tern_lock(&tuners->lock);
    tern_choice_t choice = alternates    ? (tern_choice_t){tuners->sample_count % count, true}
                           : is_exchange ? choose_in_exchange(tuners, size, (1U << count) - 1)
                                         : tern_tuner_choose(tuner, (1U << count) - 1);
    /* A medium message that is copied needs nothing of its receiver. It waits for a get only if
     * that is at hand, or if this rank is in an exchange and will have to wait anyway. */
    if (choice.variant != TERN_BY_COPY && tern_peer_sends_unasked(peer, size) && !alternates &&
        !is_busy && !receiver_is_waiting(peer))
        choice = (tern_choice_t){.variant = TERN_BY_COPY};
    chosen.variant = choice.variant;
    if (choice.is_timed)
        chosen = begin_sample(
            tuners, (sample_t){tuner, .size = size, .variant = choice.variant, .is_busy = is_busy});
    chosen.leads = is_exchange && choice.variant == tuner->best &&
                   tern_host_rank(tern_host_self()) < tern_host_rank(&peer->proc->super);
    tern_unlock(&tuners->lock);
    return chosen;
}

void tern_timing_report(const tern_request_t *receive)
{
    int64_t nanoseconds = tern_count_get(&receive->transfer.nanoseconds);
    /* The progress thread's times are those of cold caches, and of a core that it shares. */
    if (nanoseconds <= 0 || tern_on_progress_thread())
        return;
    ompi_communicator_t *comm = receive->super.req_mpi_object.comm;
    const tern_match_header_t *own = &tern_context_of(comm)->header;
    tern_timing_header_t header = {.context = own->context,
                                   .epoch = own->epoch,
                                   .destination = own->source,
                                   .number = receive->transfer.number,
                                   .nanoseconds = (uint64_t)nanoseconds};
    tern_control_send(
        tern_peer_behind(tern_comm_peer_of(comm, receive->super.req_status.MPI_SOURCE)),
        TERN_TAG_TIMING, &header, sizeof header);
}

/* Two idle sides work at the same time, except on the first packet of a copy. Busy ones pay for
 * their part with other work. */
static uint64_t cost_of(const tern_peer_t *peer, const sample_t *sample, uint64_t receivers)
{
    uint64_t senders = tern_min((uint64_t)tern_count_get(&sample->nanoseconds), UINT32_MAX);
    receivers = tern_min(receivers, UINT32_MAX);
    uint64_t cost = tern_max(senders, receivers), lesser = tern_min(senders, receivers);
    if (sample->is_busy)
        cost += lesser;
    else if (sample->variant == TERN_BY_COPY)
        cost += lesser * tern_min(peer->tuning.medium_piece, sample->size) / sample->size;
    if (sample->variant == TERN_BY_GET && tern_peer_sends_unasked(peer, sample->size))
        cost += HANDSHAKE_TIME;
    /* The half that was put lies in the sender's cache, and the application has yet to fetch it. */
    return sample->variant == TERN_BY_SPLIT ? cost + cost / 8 : cost;
}

static void record(tern_peer_t *peer, tuners_t *tuners, const tern_timing_header_t *header)
{
    tern_lock(&tuners->lock);
    for (sample_t *sample = tuners->samples; sample < tuners->samples + SAMPLES; sample++) {
        if (!sample->tuner || sample->number != header->number)
            continue;
        if (tern_tuner_record(sample->tuner, sample->variant,
                              cost_of(peer, sample, header->nanoseconds), sample->size))
            tern_count_add(&tern_counters.protocol_changes, 1);
        sample->tuner = NULL;
    }
    tern_unlock(&tuners->lock);
}

void tern_on_timing(const tern_receive_descriptor_t *arrival)
{
    tern_timing_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    tern_check_context(arrival, header.context);
    tern_context_t *context = tern_context_lock(header.context, header.epoch);
    tern_comm_peer_t *comm_peer = tern_comm_peer_named(context, header.epoch, header.destination);
    tern_peer_t *peer = comm_peer ? tern_peer_behind(comm_peer) : NULL;
    tern_unlock(&context->lock);
    if (peer && peer->tuners)
        record(peer, peer->tuners, &header);
}
