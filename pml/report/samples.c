/* Places the instants, and thins them out. */
#include "pml/report/samples.h"

#include "util/table.h"

enum { FIRST_PERIOD_BITS = 14 }; /* 16 microseconds */

/* Returns which of the two that it has replaced is this sample, after so many doublings. */
static uint64_t before_doubling(uint64_t index, unsigned doublings)
{
    return 2 * index + (tern_hash(index << 6 | doublings) >> 63);
}

static uint64_t index_earlier(uint64_t index, unsigned doublings, unsigned fewer_doublings)
{
    for (; doublings > fewer_doublings; doublings--)
        index = before_doubling(index, doublings);
    return index;
}

static int64_t instant_of(uint64_t index, unsigned doublings)
{
    uint64_t period = index_earlier(index, doublings, 0);
    return (int64_t)(period << FIRST_PERIOD_BITS |
                     tern_hash(period << 6) >> (64 - FIRST_PERIOD_BITS));
}

void tern_samples_construct(tern_samples_t *samples)
{
    samples->count = samples->doublings = 0;
    samples->next = instant_of(0, 0);
}

void tern_samples_fill(tern_samples_t *samples, int64_t time, tern_activity_t activity)
{
    while (samples->next < time) {
        if (samples->count == TERN_MOST_SAMPLES) {
            samples->doublings++;
            samples->count /= 2;
            for (size_t i = 0; i < samples->count; i++)
                samples->all[i] = samples->all[before_doubling(i, samples->doublings)];
        } else {
            samples->all[samples->count++] = activity;
        }
        samples->next = instant_of(samples->count, samples->doublings);
    }
}

void tern_samples_resolve(tern_samples_t *samples, int64_t time, tern_activity_t activity)
{
    for (size_t i = samples->count; i-- && instant_of(i, samples->doublings) >= time;)
        if (samples->all[i] == TERN_AWAITING_ANY)
            samples->all[i] = activity;
}

/* Every rank still has the instants of so many doublings, unless it has run far past the end. */
static unsigned common_doublings(int64_t end, size_t most)
{
    size_t room = tern_min(2 * most, TERN_MOST_SAMPLES);
    unsigned doublings = 0;
    while ((uint64_t)end >> (FIRST_PERIOD_BITS + doublings) >= room)
        doublings++;
    return doublings;
}

static size_t whole_periods(int64_t end, size_t most)
{
    return (uint64_t)end >> (FIRST_PERIOD_BITS + common_doublings(end, most));
}

size_t tern_samples_count(int64_t end, size_t most)
{
    return tern_min(whole_periods(end, most), most);
}

void tern_samples_export(const tern_samples_t *samples, int64_t end, size_t most,
                         tern_activity_t *exported)
{
    unsigned doublings = common_doublings(end, most);
    size_t periods = whole_periods(end, most), count = tern_samples_count(end, most);
    for (size_t i = 0; i < count; i++) {
        size_t first = i * periods / count, choices = (i + 1) * periods / count - first;
        uint64_t index =
            index_earlier(first + (tern_hash(i) >> 32) % choices, doublings, samples->doublings);
        exported[i] = doublings >= samples->doublings && index < samples->count
                          ? samples->all[index]
                          : TERN_AWAITING_ANY;
    }
}
