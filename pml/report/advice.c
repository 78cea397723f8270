/* What the numbers of a job suggest. Each rule has a floor, below which it would not matter. */
#include "pml/report/html.h"
#include "pml/report/page.h"

typedef struct totals {
    tern_amount_t all, tiny;
    uint64_t detoured_bytes, out_of_order;
    size_t busiest, most_throttled, most_raised; /* ranks */
    uint64_t busiest_bytes;
} totals_t;

static totals_t totals_of(const tern_rank_traffic_t *ranks, size_t count)
{
    totals_t totals = {0};
    for (size_t rank = 0; rank < count; rank++) {
        const tern_rank_traffic_t *own = &ranks[rank];
        uint64_t before = totals.all.bytes;
        for (size_t i = 0; i < TERN_PAGE_SIZES; i++) {
            tern_amount_add(&totals.all, own->sizes[i]);
            if (i <= tern_page_size_class(64))
                tern_amount_add(&totals.tiny, own->sizes[i]);
        }
        totals.detoured_bytes += own->detoured_bytes;
        totals.out_of_order += own->out_of_order;
        if (totals.all.bytes - before > totals.busiest_bytes) {
            totals.busiest = rank;
            totals.busiest_bytes = totals.all.bytes - before;
        }
        if (own->throttled_time > ranks[totals.most_throttled].throttled_time)
            totals.most_throttled = rank;
        if (own->budget_raises > ranks[totals.most_raised].budget_raises)
            totals.most_raised = rank;
    }
    return totals;
}

void tern_page_write_advice(FILE *page, const tern_rank_traffic_t *ranks, size_t count)
{
    totals_t totals = totals_of(ranks, count);
    uint64_t throttled = ranks[totals.most_throttled].throttled_time / 1000000;
    int written = 0;
    fputs("<h2>Advice</h2>\n<ul id=\"advice\">\n", page);
    if (ranks[totals.most_raised].budget_raises)
        written += fprintf(
            page,
            "<li>Rank %zu had to keep up to %s of messages while it waited for one that stood "
            "behind them. Receive messages in the order in which they are sent, or post the "
            "receives earlier.</li>\n",
            totals.most_raised, tern_html_bytes(ranks[totals.most_raised].unexpected_peak).text);
    if (throttled >= 100)
        written += fprintf(
            page,
            "<li>Sends of rank %zu were held back for %s ms, because it sends faster than its "
            "messages are received. Speed up the receiver. For bursts, a larger "
            "<code>pml_tern_unexpected_budget</code> trades memory for that time.</li>\n",
            totals.most_throttled, tern_html_count(throttled).text);
    if (totals.detoured_bytes >= TERN_MIB)
        written += fprintf(page,
                           "<li>%s went through a network between ranks of one node. Add "
                           "<code>shm</code> to <code>--transports</code>.</li>\n",
                           tern_html_bytes(totals.detoured_bytes).text);
    if (totals.tiny.messages >= 100000 * count && totals.tiny.messages > totals.all.messages / 2)
        written +=
            fprintf(page,
                    "<li>%u%% of the messages have at most 64 bytes. Where several go to one "
                    "rank, send them as one.</li>\n",
                    tern_percent(totals.tiny.messages, totals.all.messages));
    if (count >= 8 && totals.busiest_bytes >= 16 * TERN_MIB &&
        totals.busiest_bytes > 4 * (totals.all.bytes / count))
        written +=
            fprintf(page,
                    "<li>Rank %zu sent %u%% of all bytes. If it sends the same data to many, "
                    "a collective call spreads that work.</li>\n",
                    totals.busiest, tern_percent(totals.busiest_bytes, totals.all.bytes));
    if (totals.out_of_order >= 10000 && totals.out_of_order > totals.all.messages / 10)
        written += fprintf(page,
                           "<li>%u%% of the messages arrived out of order and were copied aside. "
                           "Look for an overloaded or lossy path in the network.</li>\n",
                           tern_percent(totals.out_of_order, totals.all.messages));
    if (!written)
        fputs("<li>Nothing in these numbers calls for a change.</li>\n", page);
    fputs("</ul>\n", page);
}
