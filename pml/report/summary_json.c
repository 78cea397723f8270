/* Writes the report as JSON. docs/json.md has the fields, to which releases only add. */
#include "pml/report/summary.h"

static void write_sentences(tern_json_t *json, const char *key, const tern_sentences_t *sentences)
{
    tern_json_open(json, key, '[');
    for (size_t i = 0; i < sentences->count; i++)
        tern_json_text(json, NULL, sentences->all[i]);
    tern_json_close(json, ']');
}

static void write_times(tern_json_t *json, tern_times_t times)
{
    tern_json_seconds(json, "wall_seconds", tern_times_sum(times));
    tern_json_seconds(json, "computing_seconds", times.computing);
    tern_json_seconds(json, "mpi_seconds", times.moving + times.waiting);
    tern_json_seconds(json, "waiting_seconds", times.waiting);
    tern_json_seconds(json, "moving_seconds", times.moving);
}

static void write_amount(tern_json_t *json, tern_amount_t amount)
{
    tern_json_number(json, "messages", amount.messages);
    tern_json_number(json, "bytes", amount.bytes);
}

static void write_blames(tern_json_t *json, const char *key, const tern_blame_t *list, size_t count)
{
    tern_json_open(json, key, '[');
    for (size_t i = 0; i < count && list[i].time; i++) {
        tern_json_open(json, NULL, '{');
        tern_json_number(json, "rank", (uint64_t)list[i].rank);
        tern_json_seconds(json, "seconds", list[i].time);
        tern_json_close(json, '}');
    }
    tern_json_close(json, ']');
}

static void write_row(tern_json_t *json, const tern_row_t *row, size_t rank)
{
    tern_json_open(json, NULL, '{');
    tern_json_number(json, "rank", rank);
    tern_json_text(json, "host", row->host);
    write_times(json, row->times);
    tern_json_seconds(json, "finalize_seconds", row->finalize_time);
    tern_json_seconds(json, "caused_seconds", row->caused);
    write_blames(json, "waited_for", row->causes, TERN_MOST_CAUSES);
    write_amount(json, row->sent);
    tern_json_number_if_any(json, "busiest_peer",
                            row->to_favourite.messages ? (int64_t)row->favourite : -1);
    tern_json_number(json, "busiest_peer_messages", row->to_favourite.messages);
    tern_json_number(json, "busiest_peer_bytes", row->to_favourite.bytes);
    tern_json_number(json, "unexpected_peak_bytes", row->unexpected_peak);
    tern_json_seconds(json, "held_back_seconds", row->throttled_time);
    tern_json_close(json, '}');
}

static void write_sites(tern_json_t *json, const tern_summary_t *summary)
{
    tern_json_open(json, "call_sites", '[');
    for (size_t i = 0; i < summary->site_count; i++) {
        const tern_job_site_t *site = &summary->sites[i];
        tern_json_open(json, NULL, '{');
        tern_json_text(json, "call", *site->sum.call ? site->sum.call : NULL);
        tern_source_write_json(json, site->source);
        tern_json_seconds(json, "seconds", site->sum.time);
        tern_json_seconds(json, "idle_seconds", site->sum.idle_time);
        tern_json_number(json, "longest_rank", (uint64_t)site->longest.rank);
        tern_json_close(json, '}');
    }
    tern_json_close(json, ']');
}

static void write_course(tern_json_t *json, const tern_summary_t *summary)
{
    tern_json_open(json, "course", '[');
    for (size_t i = 0; i < summary->slice_count; i++) {
        const tern_slice_t *slice = &summary->slices[i];
        tern_json_open(json, NULL, '{');
        tern_json_seconds(json, "start_seconds", slice->start);
        tern_json_seconds(json, "end_seconds", slice->end);
        write_times(json, slice->times);
        tern_json_number_if_any(json, "late_rank", slice->late_rank);
        tern_json_close(json, '}');
    }
    tern_json_close(json, ']');
}

static void write_named(tern_json_t *json, const char *key, const tern_named_amount_t *list,
                        size_t count)
{
    tern_json_open(json, key, '[');
    for (const tern_named_amount_t *each = list; each < list + count; each++) {
        if (!each->amount.messages)
            continue;
        tern_json_open(json, NULL, '{');
        tern_json_text(json, "name", each->name);
        write_amount(json, each->amount);
        tern_json_close(json, '}');
    }
    tern_json_close(json, ']');
}

static void write_cells(tern_json_t *json, const tern_summary_t *summary)
{
    size_t width = tern_bin_width(summary->rank_count);
    tern_json_number(json, "ranks_per_cell", width);
    tern_json_open(json, "cells", '[');
    for (size_t from = 0; from < TERN_BINS; from++) {
        for (size_t to = 0; to < TERN_BINS; to++) {
            if (!summary->cells[from][to].messages)
                continue;
            tern_json_open(json, NULL, '{');
            tern_json_number(json, "from", from * width);
            tern_json_number(json, "to", to * width);
            write_amount(json, summary->cells[from][to]);
            tern_json_close(json, '}');
        }
    }
    tern_json_close(json, ']');
}

static void write_traffic(tern_json_t *json, const tern_summary_t *summary)
{
    tern_json_open(json, "traffic", '{');
    write_amount(json, summary->sent);
    tern_json_number(json, "detoured_bytes", summary->detoured_bytes);
    tern_json_number(json, "out_of_order_messages", summary->out_of_order);
    tern_json_number(json, "staged_from_device_bytes", summary->staged_from_device);
    tern_json_number(json, "staged_to_device_bytes", summary->staged_to_device);
    write_named(json, "one_sided", summary->one_sided, TERN_ACCESS_KINDS);
    write_named(json, "sizes", summary->sizes, TERN_SIZE_CLASSES);
    write_named(json, "transports", summary->transports, TERN_MOST_NAMES);
    write_named(json, "protocols", summary->protocols, TERN_VARIANTS);
    write_named(json, "communicators", summary->communicators, TERN_MOST_NAMES);
    write_named(json, "hosts", summary->hosts, TERN_MOST_NAMES);
    write_named(json, "programs", summary->programs, TERN_MOST_NAMES);
    write_cells(json, summary);
    tern_json_close(json, '}');
}

void tern_summary_write_json(FILE *stream, const tern_summary_t *summary)
{
    tern_json_t *json = &(tern_json_t){.stream = stream};
    tern_json_open(json, NULL, '{');
    tern_json_number(json, "format_version", TERN_JSON_VERSION);
    tern_json_text(json, "program", summary->program);
    tern_json_number(json, "rank_count", summary->rank_count);
    tern_json_seconds(json, "run_seconds", summary->run_time);
    tern_json_number(json, "instants", summary->sample_count);
    tern_json_seconds(json, "clock_drift_seconds", summary->clock_drift);
    tern_json_flag(json, "shares_cores", summary->shares_cores);
    write_sentences(json, "verdict", &summary->verdict);
    write_sentences(json, "advice", &summary->advice);
    tern_json_open(json, "total", '{');
    write_times(json, summary->times);
    tern_json_close(json, '}');
    write_blames(json, "late_ranks", summary->causes, summary->late_count);
    write_sites(json, summary);
    write_course(json, summary);
    write_traffic(json, summary);
    tern_json_open(json, "ranks", '[');
    for (size_t rank = 0; rank < summary->rank_count; rank++)
        if (summary->rows[rank].host)
            write_row(json, &summary->rows[rank], rank);
    tern_json_close(json, ']');
    if (summary->hang) {
        tern_json_open(json, "hang", '{');
        tern_hang_write_json(json, summary->hang);
        tern_json_close(json, '}');
    } else {
        tern_json_text(json, "hang", NULL);
    }
    tern_json_close(json, '}');
}
