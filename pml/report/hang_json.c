/* Writes the hang report as JSON. docs/json.md has the fields, to which releases only add. */
#include "pml/report/hang.h"

static void write_finding(tern_json_t *json, const tern_finding_t *finding)
{
    tern_json_open(json, NULL, '{');
    tern_json_text(json, "kind", finding->kind);
    tern_json_text(json, "text", finding->text);
    tern_json_open(json, "ranks", '[');
    for (size_t i = 0; i < finding->suspect_count; i++)
        tern_json_number(json, NULL, (uint64_t)finding->suspects[i]);
    tern_json_close(json, ']');
    tern_json_close(json, '}');
}

static void write_rank(tern_json_t *json, const tern_hang_rank_t *rank)
{
    static const char *const statuses[] = {[TERN_SILENT] = "silent",
                                           [TERN_MOVING] = "getting_on",
                                           [TERN_STALLED] = "waiting",
                                           [TERN_OUTSIDE] = "outside",
                                           [TERN_FINALIZING] = "finalizing"};
    const tern_rank_state_t *state = rank->state;
    bool has_answered = state->status != TERN_SILENT;
    tern_json_open(json, NULL, '{');
    tern_json_number(json, "rank", (uint64_t)state->rank);
    tern_json_text(json, "state", statuses[state->status]);
    tern_json_text(json, "host", has_answered ? state->host : NULL);
    tern_json_number_if_any(json, "pid", has_answered ? state->process : -1);
    tern_json_seconds(json, "idle_seconds", (uint64_t)state->idle_time);
    tern_json_number_if_any(json, "waits_for",
                            rank->awaited ? rank->awaited->state->rank : state->awaited);
    tern_json_text(json, "call", *state->stack.call ? state->stack.call : NULL);
    tern_json_open(json, "frames", '[');
    for (size_t i = 0; i < rank->depth; i++) {
        tern_json_open(json, NULL, '{');
        tern_source_write_json(json, rank->sources[i]);
        tern_json_close(json, '}');
    }
    tern_json_close(json, ']');
    tern_json_open(json, "details", '[');
    for (size_t i = 0; i < state->line_count; i++)
        tern_json_text(json, NULL, state->lines[i]);
    tern_json_close(json, ']');
    tern_json_close(json, '}');
}

void tern_hang_write_json(tern_json_t *json, const tern_hang_t *hang)
{
    tern_json_open(json, "findings", '[');
    for (size_t i = 0; i < hang->finding_count; i++)
        write_finding(json, &hang->findings[i]);
    tern_json_close(json, ']');
    tern_json_open(json, "ranks", '[');
    for (size_t i = 0; i < hang->count; i++)
        write_rank(json, &hang->ranks[i]);
    tern_json_close(json, ']');
}
