/* The tuner, on times that were recorded in running jobs. */
#include <fenv.h>

#include "test/support/unit.h"
#include "util/tuner.h"

enum { COPY, GET, SPLIT, ALL = 7, RECORDED = 6, MOST_LATE = 64 };

/* A variant's nanoseconds come in this order, again and again. */
typedef struct recording {
    size_t size;
    unsigned fastest;
    uint32_t times[TERN_VARIANTS][RECORDED];
} recording_t;

/* These three are from an EPYC, with their cold starts and interruptions. */
static const recording_t allgather = {393216,
                                      COPY,
                                      {{68973, 34103, 48669, 20707, 26060, 20528},
                                       {78557, 86930, 44276, 81862, 102573, 41973},
                                       {67342, 80524, 51545, 67488, 78393, 48898}}};
static const recording_t halo = {204800,
                                 COPY,
                                 {{88280, 35653, 28151, 26898, 26230, 21521},
                                  {50205, 47420, 47310, 60100, 188160, 39780},
                                  {59691, 75948, 47736, 66970, 50857, 53809}}};
static const recording_t duplex = {1048576,
                                   COPY,
                                   {{195571, 310075, 106299, 120292, 64523, 62201},
                                    {319276, 337614, 181430, 162562, 243764, 127159},
                                    {440791, 207905, 216502, 239735, 186341, 125129}}};

static recording_t steady(size_t size, uint32_t copy, uint32_t get, uint32_t split)
{
    recording_t recording = {size,
                             copy < get && copy < split ? COPY
                             : get < split              ? GET
                                                        : SPLIT,
                             {{0}}};
    for (size_t i = 0; i < RECORDED; i++) {
        recording.times[COPY][i] = copy;
        recording.times[GET][i] = get;
        recording.times[SPLIT][i] = split;
    }
    return recording;
}

/* These are the means of a Xeon, on which each protocol wins somewhere. */
#define XEON_ROWS                                                                                  \
    steady(16384, 3700, 2000, 2700), steady(262144, 25700, 14300, 8900),                           \
        steady(1048576, 72000, 70000, 25000), steady(131072, 17400, 7400, 8100),                   \
        steady(12288, 2150, 4500, 5500), steady(102400, 17600, 28000, 23000)

typedef struct job {
    tern_tuner_t tuner;
    size_t lateness;   /* uses between a timed one and its sample */
    size_t lose_every; /* so many samples; zero for none */
    size_t uses, timed, changes, taken[TERN_VARIANTS];
    uint64_t time;
    struct {
        unsigned variant;
        uint32_t time;
    } under_way[MOST_LATE + 1];
} job_t;

static void run(job_t *job, const recording_t *recording, size_t uses)
{
    for (size_t end = job->uses + uses; job->uses < end; job->uses++) {
        tern_choice_t choice = tern_tuner_choose(&job->tuner, ALL);
        uint32_t time = recording->times[choice.variant][job->taken[choice.variant]++ % RECORDED];
        job->time += time + 500 * choice.is_timed;
        job->timed += choice.is_timed;
        bool is_lost = job->lose_every && job->timed % job->lose_every == 0;
        size_t at = job->uses % (job->lateness + 1), due = (at + 1) % (job->lateness + 1);
        job->under_way[at].variant = choice.variant;
        job->under_way[at].time = choice.is_timed && !is_lost ? time : 0;
        if (job->under_way[due].time)
            job->changes += tern_tuner_record(&job->tuner, job->under_way[due].variant,
                                              job->under_way[due].time, recording->size);
    }
}

static uint64_t least_time(const recording_t *recording, size_t uses)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < RECORDED; i++)
        sum += recording->times[recording->fastest][i];
    return sum * uses / RECORDED;
}

TEST(it_settles_within_dozens_of_uses_and_then_costs_under_two_percent)
{
    enum { USES = 60000 };
    const recording_t recordings[] = {allgather, halo, duplex, XEON_ROWS};
    for (size_t i = 0; i < TERN_COUNT_OF(recordings); i++) {
        job_t job = {0};
        run(&job, &recordings[i], 12);
        assert_int_equal(job.tuner.best, recordings[i].fastest);
        run(&job, &recordings[i], 100);
        job.time = job.changes = 0;
        run(&job, &recordings[i], USES);
        assert_int_equal(job.changes, 0);
        assert_in_range(job.time, 0, least_time(&recordings[i], USES) * 102 / 100);
    }
}

TEST(samples_may_come_late_or_never)
{
    const recording_t recordings[] = {allgather, halo, XEON_ROWS};
    for (size_t i = 0; i < TERN_COUNT_OF(recordings); i++) {
        job_t job = {.lateness = 1 + random_below(MOST_LATE), .lose_every = 4 + random_below(4)};
        run(&job, &recordings[i], 3000);
        assert_int_equal(job.tuner.best, recordings[i].fastest);
    }
    job_t deaf = {.lose_every = 1};
    run(&deaf, &halo, 100000);
    assert_in_range(deaf.taken[COPY], 98500, 100000);
}

static size_t uses_to_follow(job_t *job, recording_t recording)
{
    size_t start = job->uses;
    while (job->tuner.best != recording.fastest && job->uses - start < 100000)
        run(job, &recording, 1);
    size_t uses = job->uses - start;
    run(job, &recording, 1000 + random_below(1000));
    return uses;
}

TEST(it_follows_a_change_of_phase)
{
    for (int round = 0; round < 20; round++) {
        job_t job = {0};
        uses_to_follow(&job, steady(131072, 17000, 7400, 12000));
        /* The best becomes slow, which its own samples show. */
        assert_in_range(uses_to_follow(&job, steady(131072, 17000, 28000, 23000)), 1, 120);
        /* Another becomes fast, which only a trial can show. */
        assert_in_range(uses_to_follow(&job, steady(131072, 17000, 7400, 23000)), 1, 1000);
    }
}

TEST(a_slight_lead_and_a_single_lucky_trial_change_nothing)
{
    job_t job = {0};
    recording_t close = steady(65536, 10000, 9600, 9700), lucky = steady(65536, 10000, 5000, 9700);
    run(&job, &close, 5000);
    for (size_t before = job.taken[GET]; job.taken[GET] < before + TERN_TRIAL_LENGTH;)
        run(&job, &lucky, 1);
    run(&job, &close, 5000);
    assert_int_equal(job.changes, 0);
}

TEST(any_samples_give_an_allowed_variant_and_no_floating_point_exception)
{
    feclearexcept(FE_ALL_EXCEPT);
    for (unsigned allowed = 1; allowed <= ALL; allowed += 2) {
        tern_tuner_t tuner = {.uses = UINT32_MAX - 20000};
        for (size_t i = 0; i < TERN_VARIANTS; i++)
            tuner.variants[i].due = tuner.uses;
        size_t timed = 0;
        for (int i = 0; i < 100000; i++) {
            tern_choice_t choice = tern_tuner_choose(&tuner, allowed);
            assert_true(allowed >> choice.variant & 1);
            timed += choice.is_timed && i > 50000;
            if (choice.is_timed)
                tern_tuner_record(&tuner, choice.variant, random_word() >> random_below(64) >> 1,
                                  random_word() >> random_below(64) >> 1);
        }
        assert_int_equal(timed > 0, allowed != 1);
    }
    assert_int_equal(fetestexcept(FE_ALL_EXCEPT), 0);
}

RUN_CASES(CASE(it_settles_within_dozens_of_uses_and_then_costs_under_two_percent),
          CASE(samples_may_come_late_or_never), CASE(it_follows_a_change_of_phase),
          CASE(a_slight_lead_and_a_single_lucky_trial_change_nothing),
          CASE(any_samples_give_an_allowed_variant_and_no_floating_point_exception))
