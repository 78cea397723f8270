/* The PML's parameters and counters. */
#pragma once

#include "common/params.h"
#include "util/tuner.h"

typedef enum {
    TERN_PROTOCOL_AUTO,
    TERN_PROTOCOL_MEDIUM,
    TERN_PROTOCOL_COPY,
    TERN_PROTOCOL_GET,
    TERN_PROTOCOL_PUT,
    TERN_PROTOCOL_SPLIT,
    TERN_PROTOCOL_RUNT,
    TERN_PROTOCOL_ALTERNATE,
} tern_protocol_t;

typedef enum { TERN_SLOW_PATH_WARN, TERN_SLOW_PATH_ERROR, TERN_SLOW_PATH_IGNORE } tern_slow_path_t;

/* The header has 32 bits for what is sent without an answer. */
#define TERN_MEDIUM_MOST TERN_GIB

typedef struct tern_settings {
    size_t protocol;
    size_t eager_limit, medium_limit, fragment_size, zero_copy_from;
    size_t runt_size, runt_budget, coalesce_limit;
    size_t unexpected_limit, unexpected_budget, map_entries;
    size_t memtype_cache, staging_chunk_size, staging_chunks;
    size_t progress_thread, slow_path, verbose;
    size_t stall; /* milliseconds */
    size_t stall_abort;
    const char *report, *more_reports;
    bool is_reporting; /* because rank 0 wants a report */
} tern_settings_t;

typedef struct tern_counters {
    tern_count_t runts, notified_writes, coalesced, map_overflows;
    tern_count_t copied_bytes, got_bytes, put_bytes;
    tern_count_t out_of_order, retries, parked, stale;
    tern_count_t throttled_time, deferred_sends, cancelled_sends;
    tern_count_t chosen[TERN_VARIANTS], chosen_bytes[TERN_VARIANTS]; /* see protocol/choice.h */
    tern_count_t timed_messages, protocol_changes;
    tern_count_t staged_from_device, staged_to_device, device_copies, memtype_queries;
    tern_count_t wakeups;
    tern_count_t progress_wakeups, progress_runs, progress_bytes;
} tern_counters_t;

extern tern_settings_t tern_settings;
extern tern_param_t tern_pml_params[];
extern tern_counters_t tern_counters;

TERN_EXPORT extern mca_pml_base_component_t mca_pml_tern_component;

static inline bool tern_wants_report(void)
{
    return tern_settings.report || tern_settings.more_reports;
}

/* The host makes the modex's keys from the names of components. */
static inline mca_base_component_t tern_modex_key(const char *name)
{
    mca_base_component_t key = mca_pml_tern_component.pmlm_version;
    snprintf(key.mca_component_name, sizeof key.mca_component_name, "%s", name);
    return key;
}
