/* Schedules a tuner's trials, and judges them. */
#include "util/tuner.h"

enum {
    TIMING_COST = 500,   /* about so many nanoseconds, with the report from the other side */
    USES_PER_COST = 192, /* the time lost in a trial or sample is one part in so many */
    PERCENT_TO_WIN = 94, /* of the best variant's cost */
    EARLY_TRIALS = 2,    /* whose close results may be those of a cold start */
    MOST_ALARMS = 10,
    SOON = 16,              /* these four are in uses */
    PATIENCE = 256,         /* for a trial's samples */
    MOST_QUIET_USES = 1024, /* between two samples */
    LONGEST_WAIT = 16384,   /* between two trials of a variant */
};

static bool has_come(uint32_t now, uint32_t then)
{
    return (int32_t)(now - then) >= 0;
}

static uint32_t uses_until_next_trial(const tern_tuner_t *tuner, uint64_t cost)
{
    uint64_t best = tuner->variants[tuner->best].cost;
    if (!cost || !best)
        return PATIENCE;
    if (tuner->trials <= EARLY_TRIALS && cost < 2 * best)
        return 2 * SOON;
    /* A change of variant disturbs the caches for longer than is measured. */
    uint64_t excess = tern_max(cost - tern_min(cost, best), best / 2);
    uint64_t wait =
        USES_PER_COST * excess / best + USES_PER_COST * TIMING_COST / tern_max(tuner->use_time, 1);
    return (uint32_t)tern_min(TERN_TRIAL_LENGTH * wait, LONGEST_WAIT);
}

/* Returns the variant that has beaten the best, or that one. */
static unsigned winner_of(const tern_tuner_t *tuner)
{
    const tern_variant_t *best = &tuner->variants[tuner->best];
    unsigned winner = tuner->best;
    uint64_t to_beat = best->samples ? (uint64_t)best->cost * PERCENT_TO_WIN / 100 : 0;
    for (unsigned i = 0; i < TERN_VARIANTS; i++) {
        if (tuner->variants[i].samples && tuner->variants[i].cost < to_beat) {
            winner = i;
            to_beat = tuner->variants[i].cost;
        }
    }
    return winner;
}

static bool judge(tern_tuner_t *tuner)
{
    unsigned winner = winner_of(tuner), loser = tuner->best;
    bool changes = winner != loser && (!tuner->trials || tuner->winners >> winner & 1);
    tuner->winners &= changes ? 0 : ~tuner->on_trial;
    tuner->winners |= winner != loser && !changes ? 1 << winner : 0;
    tuner->alarms = changes ? 0 : tuner->alarms;
    tuner->trials += tuner->trials <= EARLY_TRIALS;
    if (changes)
        tuner->best = (uint8_t)winner;
    tuner->uses -= tuner->quiet_uses;
    tuner->quiet_uses = 0;
    for (unsigned i = 0; i < TERN_VARIANTS; i++) {
        tern_variant_t *variant = &tuner->variants[i];
        if (!(tuner->on_trial >> i & 1)) {
            /* The trial has shown that times have changed since this one's. */
            if (variant->cost && variant->cost < tuner->variants[tuner->best].cost / 8 * 7)
                variant->due = tuner->uses;
            continue;
        }
        uint32_t wait = uses_until_next_trial(tuner, variant->samples ? variant->cost : 0);
        /* A loser gets a second chance, in case it has had bad luck. */
        if (tuner->winners >> i & 1 || (changes && i == loser))
            wait = (uint32_t)tern_min(wait, changes ? 4 * SOON : SOON);
        variant->due = tuner->uses + wait;
        variant->samples = variant->unasked = 0;
    }
    tuner->on_trial = 0;
    tuner->last_cost = 0;
    return changes;
}

static void open_trial(tern_tuner_t *tuner, unsigned allowed)
{
    unsigned due = 0;
    for (unsigned i = 0; i < TERN_VARIANTS; i++)
        if (allowed >> i & 1 && i != tuner->best && has_come(tuner->uses, tuner->variants[i].due))
            due |= 1 << i;
    if (!due)
        return;
    tuner->on_trial = (uint8_t)(due | 1 << tuner->best);
    tuner->trial_start = tuner->uses;
    for (unsigned i = 0; i < TERN_VARIANTS; i++)
        tuner->variants[i].unasked = tuner->on_trial >> i & 1 ? TERN_TRIAL_LENGTH : 0;
}

static uint32_t uses_until_next_event(const tern_tuner_t *tuner, unsigned allowed)
{
    size_t uses = USES_PER_COST * (size_t)TIMING_COST / tern_max(tuner->use_time, 1);
    uses = tern_min(tern_max(uses, SOON), MOST_QUIET_USES);
    for (unsigned i = 0; i < TERN_VARIANTS; i++)
        if (allowed >> i & 1 && i != tuner->best)
            uses = tern_min(uses, tuner->variants[i].due - tuner->uses);
    return (uint32_t)uses;
}

tern_choice_t tern_tuner_choose_slowly(tern_tuner_t *tuner, unsigned allowed)
{
    if (tuner->on_trial && has_come(tuner->uses, tuner->trial_start + PATIENCE))
        judge(tuner);
    if (!tuner->on_trial)
        open_trial(tuner, allowed);
    tuner->uses++;
    if (!tuner->on_trial) {
        tuner->quiet_uses = uses_until_next_event(tuner, allowed);
        tuner->uses += tuner->quiet_uses;
        return (tern_choice_t){tuner->best, .is_timed = allowed != 1};
    }
    /* The best goes first, while the caches are as it has left them. */
    for (unsigned i = 0; i < TERN_VARIANTS; i++) {
        unsigned variant = (tuner->best + i) % TERN_VARIANTS;
        if (tuner->variants[variant].unasked) {
            tuner->variants[variant].unasked--;
            return (tern_choice_t){(uint8_t)variant, .is_timed = true};
        }
    }
    return (tern_choice_t){.variant = tuner->best};
}

/* Two samples in a row must show that the program or the machine has changed. Where the times only
 * vary much, such alarms change nothing, and are heeded ever more rarely. */
static void watch(tern_tuner_t *tuner, uint32_t cost)
{
    uint64_t lately = tern_min(cost, tuner->last_cost), best = tuner->variants[tuner->best].cost;
    tuner->last_cost = cost;
    if (2 * lately <= 3 * best ||
        !has_come(tuner->uses, tuner->trial_start + (SOON << tuner->alarms)))
        return;
    for (unsigned i = 0; i < TERN_VARIANTS; i++) {
        tern_variant_t *variant = &tuner->variants[i];
        if (variant->cost && variant->cost < lately && i != tuner->best) {
            tuner->uses -= tuner->quiet_uses;
            tuner->quiet_uses = 0;
            variant->due = tuner->uses;
            tuner->alarms += tuner->alarms < MOST_ALARMS;
        }
    }
}

bool tern_tuner_record(tern_tuner_t *tuner, unsigned variant, uint64_t nanoseconds, size_t size)
{
    nanoseconds = tern_min(tern_max(nanoseconds, 1), UINT32_MAX);
    uint32_t cost = (uint32_t)tern_min(nanoseconds * TERN_MIB / tern_max(size, 1) + 1, UINT32_MAX);
    if (!(tuner->on_trial >> variant & 1)) {
        if (variant != tuner->best)
            return false;
        tuner->use_time = (uint32_t)tern_min(tuner->use_time, nanoseconds);
        watch(tuner, cost);
        return false;
    }
    tern_variant_t *tried = &tuner->variants[variant];
    if (!tried->samples || cost < tried->cost) {
        tried->cost = cost;
        if (variant == tuner->best || !tuner->use_time)
            tuner->use_time = (uint32_t)nanoseconds;
    }
    tried->samples += tried->samples < TERN_TRIAL_LENGTH;
    for (unsigned i = 0; i < TERN_VARIANTS; i++)
        if (tuner->on_trial >> i & 1 && tuner->variants[i].samples < TERN_TRIAL_LENGTH)
            return false;
    return judge(tuner);
}
