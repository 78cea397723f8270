/* Chooses and times the copy of a payload into the application's buffer. */
#include "pml/protocol/landing.h"

#include "util/clock.h"

void tern_land(tern_worker_t *worker, char *to, tern_segment_t payload, bool may_stream)
{
    tern_tuner_t *tuner =
        &worker->copy_tuners[may_stream ? TERN_COPY_CLASSES : tern_copy_class(payload.size)];
    unsigned allowed = tern_copy_variants() & ~(may_stream ? 0 : 1U << TERN_COPY_STREAMING);
    tern_lock(&worker->copy_lock);
    tern_choice_t choice = tern_tuner_choose(tuner, allowed);
    tern_unlock(&worker->copy_lock);
    int64_t start = choice.is_timed ? tern_now() : 0;
    tern_copy_by(choice.variant, to, payload.data, payload.size);
    if (!choice.is_timed)
        return;
    /* The stores are not over until they have their lines. */
    atomic_thread_fence(memory_order_seq_cst);
    int64_t nanoseconds = tern_now() - start;
    tern_lock(&worker->copy_lock);
    tern_tuner_record(tuner, choice.variant, (uint64_t)nanoseconds, payload.size);
    tern_unlock(&worker->copy_lock);
}
