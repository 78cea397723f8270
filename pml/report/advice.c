/* What the numbers of a job suggest. Each rule has a floor, below which it would not matter. */
#include <string.h>

#include "pml/report/summary.h"
#include "pml/report/words.h"

/* Returns the rank whose row has the highest figure at this offset. */
static size_t highest(const tern_summary_t *summary, size_t offset)
{
    tern_blame_t best = {0};
    tern_summary_find_highest(summary, offset, &best, 1);
    return (size_t)best.rank;
}

/* Returns null unless several ranks are late, all on one host, and the job has others. */
static const char *host_of_late_ranks(const tern_summary_t *summary)
{
    const char *host = summary->rows[summary->causes[0].rank].host;
    for (size_t i = 0; host && i < summary->late_count; i++) {
        const char *own = summary->rows[summary->causes[i].rank].host;
        host = own && strcmp(own, host) == 0 ? host : NULL;
    }
    return summary->late_count > 1 && summary->hosts[1].amount.messages ? host : NULL;
}

static void on_late_ranks(FILE *stream, const tern_summary_t *summary)
{
    if (!summary->late_count || summary->hang)
        return;
    uint64_t late = 0, others = summary->times.computing, caused = 0;
    for (size_t i = 0; i < summary->late_count; i++) {
        late += summary->rows[summary->causes[i].rank].times.computing;
        caused += summary->causes[i].time;
    }
    size_t other_count = summary->rank_count - summary->late_count;
    bool is_one = summary->late_count == 1;
    fputs("Look at the work of ", stream);
    tern_summary_write_late_ranks(stream, summary);
    fprintf(
        stream,
        ", for which the others waited %s on average. %s computed for %s, and the others for %s.",
        tern_time_figure(caused / other_count).text, is_one ? "It" : "These",
        tern_time_figure(late / summary->late_count).text,
        tern_time_figure((others - late) / other_count).text);
    if (host_of_late_ranks(summary))
        fprintf(stream, " All of them are on %s, so check that node.", host_of_late_ranks(summary));
    else
        fprintf(stream, " Spread the work more evenly, or have %s send sooner.",
                is_one ? "it" : "them");
}

static void on_hang(FILE *stream, const tern_summary_t *summary)
{
    if (summary->hang)
        fputs("Mend the hang first. The times include it.", stream);
}

static void on_turns(FILE *stream, const tern_summary_t *summary)
{
    uint64_t waiting = summary->times.waiting;
    if (!summary->late_count && !summary->shares_cores && !summary->hang &&
        waiting >= tern_times_sum(summary->times) / 4 &&
        waiting >= UINT64_C(1000000000) * summary->rank_count)
        fputs("The ranks take turns at being late. Even out the work of each step, or start "
              "transfers early with nonblocking calls and wait for them later.",
              stream);
}

static void on_budget(FILE *stream, const tern_summary_t *summary)
{
    size_t rank = highest(summary, offsetof(tern_row_t, budget_raises));
    if (summary->rows[rank].budget_raises)
        fprintf(stream,
                "Rank %zu had to keep up to %s of messages while it waited for one that stood "
                "behind them. Receive messages in the order in which they are sent, or post the "
                "receives earlier.",
                rank, tern_bytes_figure(summary->rows[rank].unexpected_peak).text);
}

static void on_throttling(FILE *stream, const tern_summary_t *summary)
{
    size_t rank = highest(summary, offsetof(tern_row_t, throttled_time));
    if (summary->rows[rank].throttled_time >= 100000000)
        fprintf(stream,
                "Sends of rank %zu were held back for %s, because it sends faster than its "
                "messages are received. Speed up the receiver. For bursts, a larger "
                "pml_tern_unexpected_budget trades memory for that time.",
                rank, tern_time_figure(summary->rows[rank].throttled_time).text);
}

static void on_detours(FILE *stream, const tern_summary_t *summary)
{
    if (summary->detoured_bytes >= TERN_MIB)
        fprintf(stream,
                "%s went through a network between ranks of one node. Add shm to --transports.",
                tern_bytes_figure(summary->detoured_bytes).text);
}

static void on_tiny_messages(FILE *stream, const tern_summary_t *summary)
{
    uint64_t tiny = 0;
    for (size_t i = 0; i <= tern_size_class(64); i++)
        tiny += summary->sizes[i].amount.messages;
    if (tiny >= 100000 * summary->rank_count && tiny > summary->sent.messages / 2 &&
        summary->times.moving >= tern_times_sum(summary->times) / 10)
        fprintf(stream,
                "%u%% of the messages have at most 64 bytes. Where several go to one rank, send "
                "them as one.",
                tern_percent(tiny, summary->sent.messages));
}

static void on_busy_sender(FILE *stream, const tern_summary_t *summary)
{
    size_t rank = highest(summary, offsetof(tern_row_t, sent.bytes));
    uint64_t bytes = summary->rows[rank].sent.bytes;
    if (summary->known_count >= 8 && bytes >= 16 * TERN_MIB &&
        bytes > 4 * (summary->sent.bytes / summary->known_count))
        fprintf(stream,
                "Rank %zu sent %s times as many bytes as the average. If it sends the same data to "
                "many, a collective "
                "call spreads that work.",
                rank,
                tern_count_figure(bytes / tern_max(summary->sent.bytes / summary->known_count, 1))
                    .text);
}

static void on_disorder(FILE *stream, const tern_summary_t *summary)
{
    if (summary->out_of_order >= 10000 && summary->out_of_order > summary->sent.messages / 10)
        fprintf(stream,
                "%u%% of the messages arrived out of order and were copied aside. Look for an "
                "overloaded or lossy path in the network.",
                tern_percent(summary->out_of_order, summary->sent.messages));
}

void tern_summary_give_advice(tern_summary_t *summary)
{
    static const tern_sentence_writer_t rules[] = {on_hang,          on_late_ranks,  on_turns,
                                                   on_budget,        on_throttling,  on_detours,
                                                   on_tiny_messages, on_busy_sender, on_disorder};
    for (size_t i = 0; i < TERN_COUNT_OF(rules); i++)
        tern_sentences_add(&summary->advice, summary, rules[i]);
}
