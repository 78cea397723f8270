/* made_up_job RANKS [balanced] writes job.html, job.txt and job.json for a job that is too large to
 * run here, and prints its peak memory in KiB.
 *
 * The ranks exchange halos on a grid, and rank 0 sends to all. Each step ends in a reduction up a
 * binary tree. In the middle third of the run, one rank takes twice as long to compute, unless the
 * job is balanced. */
#include <sys/resource.h>

#include "pml/report/summary.h"
#include "util/memory.h"

#define RUN INT64_C(600000000000)

enum { SIDE = 10, STEP_PERCENT = 100, COMPUTING = 85, MOVING = 8 };

static size_t ranks;
static bool is_balanced;

void tern_out_of_memory(size_t size)
{
    (void)size;
    abort();
}

static void send(tern_rank_traffic_t *own, size_t to, uint64_t messages, uint64_t size)
{
    tern_amount_t amount = {messages, messages * size};
    tern_amount_add(&own->to_bins[to / tern_bin_width(ranks)], amount);
    tern_amount_add(&own->sizes[tern_size_class(size)], amount);
    tern_named_amount_add(own->transports, TERN_RANK_NAMES, to % 3 ? "verbs" : "shm", amount);
    tern_named_amount_add(own->communicators, TERN_RANK_NAMES, "grid", amount);
    if (amount.bytes > own->to_favourite.bytes) {
        own->favourite = to;
        own->to_favourite = amount;
    }
}

/* An ancestor of the late rank waits for its child, and every other rank for its parent. */
static tern_activity_t wait_in_tree(size_t rank, size_t late)
{
    for (size_t child = late; child; child = (child - 1) / 2)
        if ((child - 1) / 2 == rank)
            return (tern_activity_t)child + 1;
    return (tern_activity_t)(rank - 1) / 2 + 1;
}

static tern_activity_t activity_of(size_t rank, size_t instant, size_t instants)
{
    bool is_slow = !is_balanced && instant * 3 / instants == 1;
    size_t late = is_slow ? ranks * 7 / 9 : tern_hash(instant) % ranks;
    size_t phase = (tern_hash(instant + 1) >> 32) % (STEP_PERCENT + is_slow * COMPUTING);
    if (phase < MOVING)
        return TERN_BUSY_IN_MPI;
    return phase < MOVING + COMPUTING || rank == late ? TERN_COMPUTING : wait_in_tree(rank, late);
}

static void make_up(tern_rank_record_t *record, size_t rank, size_t instants)
{
    memset(record, 0, offsetof(tern_rank_record_t, samples));
    strcpy(record->program, "halo");
    snprintf(record->host, sizeof record->host, "<i>node%zu", rank / 128);
    record->wall_time = RUN;
    for (size_t i = 0; i < instants; i++) {
        tern_activity_t activity = record->samples[i] = activity_of(rank, i, instants);
        record->mpi_time += activity == TERN_COMPUTING ? 0 : RUN / instants;
        record->idle_time += activity > 0 ? RUN / instants : 0;
    }
    record->sites[0] = (tern_site_t){
        record->mpi_time - record->idle_time, 0, "MPI_Waitall", {0x1234, "/nowhere/halo"}};
    record->sites[1] = (tern_site_t){
        record->idle_time, record->idle_time, "MPI_Allreduce", {0x5678, "/nowhere/halo"}};
    record->traffic.unexpected_peak = rank * rank % 99991;
    for (size_t step = 1; step < ranks; step *= SIDE) {
        send(&record->traffic, (rank + step) % ranks, 500, 80000 / step);
        send(&record->traffic, (rank + ranks - step) % ranks, 500, 80000 / step);
    }
    for (size_t to = 0; !rank && to < ranks; to++)
        send(&record->traffic, to, 20, 50000);
}

static void write_to(const char *path, void (*write)(FILE *, const tern_summary_t *),
                     const tern_summary_t *summary)
{
    FILE *file = tern_allocated(fopen(path, "w"), 0);
    write(file, summary);
    fclose(file);
}

int main(int argc, char **argv)
{
    static tern_rank_record_t record;
    ranks = argc > 1 ? tern_max(strtoul(argv[1], NULL, 10), 2) : 2;
    is_balanced = argc > 2;
    tern_summary_t *summary = tern_summary_new(ranks, RUN, tern_samples_for(ranks));
    for (size_t rank = 0; rank < ranks; rank++) {
        make_up(&record, rank, summary->sample_count);
        tern_summary_add(summary, rank, &record);
    }
    tern_summary_conclude(summary);
    write_to("job.html", tern_page_write, summary);
    write_to("job.txt", tern_screen_write, summary);
    write_to("job.json", tern_summary_write_json, summary);
    tern_summary_free(summary);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
    return 0;
}
