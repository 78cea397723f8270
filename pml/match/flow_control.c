/* Decides whether to grant a sender's request, from samples of the receiver's state. */
#include "pml/match/flow_control.h"

static int64_t timeout_at(size_t used, size_t per_byte)
{
    return (int64_t)tern_max(TERN_LEAST_TIMEOUT, per_byte * used);
}

static size_t in_force(const tern_limit_t *limit, int64_t time)
{
    int64_t lifetime = TERN_KEEP_FACTOR * timeout_at(limit->bytes, TERN_TIMEOUT_PER_BYTE);
    return time - limit->raised_at > lifetime ? 0 : limit->bytes;
}

/* Doubling bounds the number of delays that a program which needs much buffering meets. */
static void raise_limit(tern_budget_t *budget, tern_limit_t *limit, tern_poll_sample_t sample)
{
    *limit = (tern_limit_t){.bytes = 2 * sample.used, .raised_at = sample.time};
    budget->raises++;
}

static bool has_room_for_long(const tern_budget_t *budget, tern_poll_sample_t sample)
{
    return !budget->bytes ||
           sample.used <= tern_max(budget->bytes, in_force(&budget->for_long, sample.time));
}

static void observe(tern_budget_t *budget, const tern_backlog_t *backlog, tern_delay_t *delay,
                    tern_poll_sample_t sample)
{
    /* Another thread's sample may be the later one. */
    if (sample.time > budget->last_poll) {
        if (!sample.is_away)
            budget->polled += (int64_t)tern_min(sample.time - budget->last_poll, TERN_LONGEST_POLL);
        budget->last_poll = sample.time;
    }
    if (!delay->has_begun || backlog->taken != delay->taken)
        delay->taken_at = delay->head_moved_at = budget->polled;
    if (sample.head != delay->head)
        delay->head_moved_at = budget->polled;
    delay->has_begun = true;
    delay->taken = backlog->taken;
    delay->head = sample.head;
}

/* A receiver that takes many senders' messages in order may be long in coming to this one's. */
static bool is_passed_over(const tern_budget_t *budget, const tern_delay_t *delay, int64_t timeout)
{
    return budget->polled - delay->head_moved_at >= timeout ||
           budget->polled - delay->taken_at >= (int64_t)tern_max(timeout, TERN_QUEUED_TIMEOUT);
}

tern_credit_answer_t tern_budget_grant_window(tern_budget_t *budget, tern_backlog_t *backlog,
                                              tern_delay_t *delay, tern_poll_sample_t sample)
{
    /* A sender whose whole last window found its receives adds nothing to the backlog. */
    bool is_harmless = !tern_backlog_length(backlog) ||
                       (!delay->has_begun && backlog->kept == backlog->kept_at_request);
    if (!delay->has_begun)
        backlog->kept_at_request = backlog->kept;
    observe(budget, backlog, delay, sample);

    bool is_over = tern_backlog_length(backlog) && !has_room_for_long(budget, sample);
    bool has_room =
        is_harmless || !is_over || sample.used <= in_force(&budget->for_short, sample.time);
    if (!has_room && is_passed_over(budget, delay, timeout_at(sample.used, TERN_TIMEOUT_PER_BYTE)))
        backlog->awaited_at = backlog->taken + 1;
    /* That finding holds, with no further delay, until one of its messages is taken. */
    bool is_awaited = backlog->awaited_at == backlog->taken + 1;
    if (!has_room && is_awaited)
        raise_limit(budget, &budget->for_short, sample);
    return (tern_credit_answer_t){.is_granted = has_room || is_awaited,
                                  .is_over_budget = is_over,
                                  .widens_window = !tern_backlog_length(backlog) || is_awaited};
}

bool tern_budget_grant_buffer(tern_budget_t *budget, const tern_backlog_t *backlog,
                              tern_delay_t *delay, tern_poll_sample_t sample, bool is_deadlock)
{
    observe(budget, backlog, delay, sample);
    if (has_room_for_long(budget, sample))
        return true;
    size_t per_byte = is_deadlock ? TERN_TIMEOUT_PER_BYTE : TERN_LONG_TIMEOUT_PER_BYTE;
    if (!is_passed_over(budget, delay, timeout_at(sample.used, per_byte)))
        return false;
    raise_limit(budget, &budget->for_long, sample);
    return true;
}
