/* Starts the profile on a common clock, and brings the ranks' records to rank 0. */
#include "pml/report/report.h"

#include <errno.h>

#include "common/print_once.h"
#include "pml/core/version.h"
#include "pml/report/files.h"
#include "pml/report/profile.h"
#include "pml/report/traffic.h"
#include "pml/report/tree.h"
#include "util/clock.h"
#include "util/memory.h"

static struct report {
    bool is_decided, is_due;
    int64_t clock_offset;
} report;

bool tern_report_join(void)
{
    if (report.is_decided)
        return false;
    report.is_decided = true;
    report.is_due =
        tern_version_check((ompi_proc_t *)ompi_proc_for_name(tern_host_name_of_rank(0))) &
        TERN_FEATURE_REPORT;
    if (tern_wants_report() && !report.is_due && tern_is_first_on_node("report"))
        tern_report_files_excuse(
            "rank 0 writes it, and does not have the parameter pml_tern_report");
    return report.is_due;
}

void tern_report_begin(void)
{
    /* The first backtrace loads a library, which is not to count as the run's time. */
    tern_table_t cache = {0};
    tern_call_site(&(const char *){0}, &cache);
    tern_table_destruct(&cache);
    report.clock_offset = tern_tree_clock_offset();
    tern_profile_start(tern_tree_latest(tern_now() + report.clock_offset).time -
                       report.clock_offset);
    tern_settings.is_reporting = true;
}

void tern_report_describe(tern_rank_record_t *record, int64_t end, size_t most_samples)
{
    if (!tern_settings.is_reporting)
        return;
    record->shares_cores = opal_progress_yield_when_idle;
    snprintf(record->program, sizeof record->program, "%s", program_invocation_short_name);
    snprintf(record->host, sizeof record->host, "%s", tern_host_name(tern_host_self()));
    tern_traffic_describe(&record->traffic);
    tern_profile_describe(record, end, most_samples);
}

static void add_record(size_t rank, tern_rank_record_t *record, void *summary)
{
    tern_summary_add(summary, rank, record);
}

void tern_report_conclude(ompi_communicator_t *comm)
{
    if (!tern_settings.is_reporting)
        return;
    tern_traffic_keep_name(comm);
    if (comm != MPI_COMM_WORLD)
        return;
    tern_ranked_time_t last = tern_tree_latest(tern_profile_time());
    tern_profile_finish(last.time, (int32_t)last.rank);
    size_t ranks = tern_host_job_size(), most = tern_samples_for(ranks);
    tern_rank_record_t *record = tern_calloc(1, sizeof *record);
    tern_report_describe(record, last.time, most);
    record->clock_drift = (uint64_t)llabs(tern_tree_clock_offset() - report.clock_offset);

    tern_summary_t *summary =
        ompi_comm_rank(comm) ? NULL : tern_summary_new(ranks, last.time, most);
    size_t size = offsetof(tern_rank_record_t, samples) +
                  tern_samples_count(last.time, most) * sizeof(tern_activity_t);
    tern_tree_gather(record, size, add_record, summary);
    free(record);
    if (summary) {
        tern_report_files_write(summary);
        tern_summary_free(summary);
    }
    report.is_due = tern_settings.is_reporting = false;
}

void tern_report_close(void)
{
    if (report.is_due && !tern_host_rank(tern_host_self()))
        tern_report_files_excuse("the program has used sessions only, and no MPI_Finalize");
    report = (struct report){0};
    tern_profile_close();
    tern_traffic_close();
    tern_report_files_close();
}
