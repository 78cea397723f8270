/* Adds up the ranks' records. */
#include "pml/report/summary.h"

#include "pml/report/words.h"
#include "util/memory.h"

void tern_named_amount_add(tern_named_amount_t *list, size_t capacity, const char *name,
                           tern_amount_t amount)
{
    if (!amount.messages)
        return;
    tern_named_amount_t *entry = list, *last = list + capacity - 1;
    while (entry < last && entry->amount.messages &&
           strncmp(entry->name, name, TERN_NAME_SIZE - 1) != 0)
        entry++;
    if (!entry->amount.messages) {
        snprintf(entry->name, sizeof entry->name, "%.*s", TERN_NAME_SIZE - 1,
                 entry == last ? "(others)" : name);
        tern_make_printable(entry->name, sizeof entry->name);
    }
    tern_amount_add(&entry->amount, amount);
}

static int most_first(const void *a, const void *b)
{
    const tern_amount_t *x = &((const tern_named_amount_t *)a)->amount;
    const tern_amount_t *y = &((const tern_named_amount_t *)b)->amount;
    if (x->bytes != y->bytes)
        return x->bytes < y->bytes ? 1 : -1;
    return (x->messages < y->messages) - (x->messages > y->messages);
}

size_t tern_named_amounts_sort(tern_named_amount_t *list, size_t capacity)
{
    qsort(list, capacity, sizeof *list, most_first);
    while (capacity && !list[capacity - 1].amount.messages)
        capacity--;
    return capacity;
}

static void name_fixed_rows(tern_summary_t *summary)
{
    static const char *const protocols[TERN_VARIANTS] = {
        "copy: through shared memory", "get: read by the receiver", "split: half by each side"};
    for (size_t i = 0; i < TERN_VARIANTS; i++)
        snprintf(summary->protocols[i].name, TERN_NAME_SIZE, "%s", protocols[i]);
    strcpy(summary->one_sided[TERN_PUTS].name, "puts");
    strcpy(summary->one_sided[TERN_GETS].name, "gets");
    strcpy(summary->one_sided[TERN_ACCUMULATES].name, "accumulates");
    strcpy(summary->sizes[0].name, "empty");
    for (size_t i = 1; i < TERN_SIZE_CLASSES; i++) {
        bool is_last = i == TERN_SIZE_CLASSES - 1;
        snprintf(summary->sizes[i].name, TERN_NAME_SIZE, "%s %s", is_last ? "above" : "up to",
                 tern_bytes_figure(UINT64_C(1) << 2 * (i - is_last)).text);
    }
}

tern_summary_t *tern_summary_new(size_t rank_count, int64_t end, size_t most_samples)
{
    tern_summary_t *summary = tern_calloc(1, sizeof *summary);
    summary->rank_count = rank_count;
    summary->run_time = (uint64_t)end;
    summary->sample_count = tern_samples_count(end, most_samples);
    summary->rows = tern_calloc(rank_count, sizeof *summary->rows);
    name_fixed_rows(summary);
    return summary;
}

static void add_traffic(tern_summary_t *summary, size_t rank, const tern_rank_record_t *record)
{
    const tern_rank_traffic_t *own = &record->traffic;
    tern_row_t *row = &summary->rows[rank];
    for (size_t i = 0; i < TERN_SIZE_CLASSES; i++) {
        tern_amount_add(&summary->sizes[i].amount, own->sizes[i]);
        tern_amount_add(&row->sent, own->sizes[i]);
    }
    for (size_t i = 0; i < TERN_RANK_NAMES; i++) {
        tern_named_amount_add(summary->transports, TERN_MOST_NAMES, own->transports[i].name,
                              own->transports[i].amount);
        tern_named_amount_add(summary->communicators, TERN_MOST_NAMES, own->communicators[i].name,
                              own->communicators[i].amount);
    }
    for (size_t i = 0; i < TERN_VARIANTS; i++)
        tern_amount_add(&summary->protocols[i].amount, own->chosen[i]);
    for (size_t i = 0; i < TERN_ACCESS_KINDS; i++)
        tern_amount_add(&summary->one_sided[i].amount, own->one_sided[i]);
    for (size_t i = 0; i < TERN_BINS; i++)
        tern_amount_add(&summary->cells[rank / tern_bin_width(summary->rank_count)][i],
                        own->to_bins[i]);
    tern_amount_add(&summary->sent, row->sent);
    tern_named_amount_add(summary->programs, TERN_MOST_NAMES, record->program, row->sent);
    tern_named_amount_add(summary->hosts, TERN_MOST_NAMES, record->host, row->sent);
    summary->detoured_bytes += own->detoured_bytes;
    summary->staged_from_device += own->staged_from_device;
    summary->staged_to_device += own->staged_to_device;
    summary->out_of_order += own->out_of_order;
    row->to_favourite = own->to_favourite;
    row->favourite = own->favourite;
    row->unexpected_peak = own->unexpected_peak;
    row->throttled_time = own->throttled_time;
    row->budget_raises = own->budget_raises;
}

static void merge_site(tern_job_site_t *into, const tern_site_t *site, tern_blame_t longest)
{
    into->sum.time += site->time;
    into->sum.idle_time += site->idle_time;
    if (longest.time > into->longest.time)
        into->longest = longest;
}

/* In a full list, a new site takes the place of the cheapest. */
static void add_site(tern_summary_t *summary, size_t rank, tern_site_t *site)
{
    tern_make_printable(site->call, sizeof site->call);
    tern_make_printable(site->frame.module, sizeof site->frame.module);
    tern_blame_t own = {(int32_t)rank, site->time};
    tern_job_site_t *cheapest = summary->sites;
    for (tern_job_site_t *each = summary->sites; each < summary->sites + summary->site_count;
         each++) {
        if (tern_frames_are_same(&each->sum.frame, &site->frame)) {
            merge_site(each, site, own);
            return;
        }
        cheapest = each->sum.time < cheapest->sum.time ? each : cheapest;
    }
    if (summary->site_count < TERN_MOST_SITES)
        cheapest = &summary->sites[summary->site_count++];
    if (site->time > cheapest->sum.time)
        *cheapest = (tern_job_site_t){.sum = *site, .longest = own};
}

void tern_summary_add(tern_summary_t *summary, size_t rank, tern_rank_record_t *record)
{
    tern_make_printable(record->program, sizeof record->program);
    tern_make_printable(record->host, sizeof record->host);
    if (!rank || !summary->known_count)
        memcpy(summary->program, record->program, sizeof summary->program);
    summary->known_count++;
    summary->clock_drift = tern_max(summary->clock_drift, record->clock_drift);
    summary->shares_cores |= record->shares_cores;

    tern_row_t *row = &summary->rows[rank];
    uint64_t in_mpi = tern_min(record->mpi_time, record->wall_time);
    row->host = tern_allocated(strdup(record->host), sizeof record->host);
    row->times = (tern_times_t){.computing = record->wall_time - in_mpi, .moving = in_mpi};
    row->idle_time = tern_min(record->idle_time, in_mpi);
    row->finalize_time = record->finalize_time;
    row->samples = tern_calloc(summary->sample_count + 1, sizeof *row->samples);
    for (size_t i = 0; i < summary->sample_count; i++) {
        tern_activity_t activity = record->samples[i];
        bool is_valid = activity >= TERN_AWAITING_ANY && activity <= (int64_t)summary->rank_count;
        row->samples[i] = is_valid ? activity : TERN_AWAITING_ANY;
    }
    add_traffic(summary, rank, record);
    for (size_t i = 0; i < TERN_RANK_SITES && record->sites[i].time; i++)
        add_site(summary, rank, &record->sites[i]);
}

void tern_summary_find_highest(const tern_summary_t *summary, size_t offset, tern_blame_t *list,
                               size_t capacity)
{
    for (size_t rank = 0; rank < summary->rank_count; rank++) {
        uint64_t figure;
        memcpy(&figure, (const char *)&summary->rows[rank] + offset, sizeof figure);
        tern_blame_insert(list, capacity, (tern_blame_t){(int32_t)rank, figure});
    }
}

static int costliest_first(const void *a, const void *b)
{
    uint64_t x = ((const tern_job_site_t *)a)->sum.time, y = ((const tern_job_site_t *)b)->sum.time;
    return (x < y) - (x > y);
}

/* A compiler may have made several calls of one. */
static void name_sites(tern_summary_t *summary)
{
    tern_job_site_t *sites = summary->sites;
    for (size_t i = 0; i < summary->site_count; i++)
        sites[i].source = tern_symbols_add(&summary->symbols, &sites[i].sum.frame);
    tern_symbols_resolve(&summary->symbols);
    size_t kept = 0;
    for (size_t i = 0; i < summary->site_count; i++) {
        size_t same = 0;
        while (same < kept && !(tern_sources_are_same(sites[same].source, sites[i].source) &&
                                strcmp(sites[same].sum.call, sites[i].sum.call) == 0))
            same++;
        if (same < kept)
            merge_site(&sites[same], &sites[i].sum, sites[i].longest);
        else
            sites[kept++] = sites[i];
    }
    summary->site_count = kept;
    qsort(sites, kept, sizeof *sites, costliest_first);
}

void tern_summary_conclude(tern_summary_t *summary)
{
    tern_named_amounts_sort(summary->transports, TERN_MOST_NAMES);
    tern_named_amounts_sort(summary->communicators, TERN_MOST_NAMES);
    tern_named_amounts_sort(summary->programs, TERN_MOST_NAMES);
    tern_named_amounts_sort(summary->hosts, TERN_MOST_NAMES);
    name_sites(summary);
    tern_summary_follow_waits(summary);
    tern_summary_give_verdict(summary);
    tern_summary_give_advice(summary);
}

void tern_summary_free(tern_summary_t *summary)
{
    for (size_t i = 0; i < summary->rank_count; i++) {
        free(summary->rows[i].host);
        free(summary->rows[i].samples);
    }
    for (size_t i = 0; i < TERN_MOST_SENTENCES; i++) {
        free(summary->verdict.all[i]);
        free(summary->advice.all[i]);
    }
    tern_symbols_destruct(&summary->symbols);
    free(summary->causes);
    free(summary->rows);
    free(summary);
}
