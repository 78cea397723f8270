/* Prints the page of a made-up job that is too large to run here: a halo exchange on a grid of ten
 * by ten by ten ranks, and rank 0 sending to all. */
#include "pml/report/page.h"
#include "util/memory.h"

enum { SIDE = 10, RANKS = SIDE * SIDE * SIDE };

void tern_out_of_memory(size_t size)
{
    (void)size;
    abort();
}

static void send(tern_rank_traffic_t *own, size_t to, uint64_t messages, uint64_t size)
{
    tern_amount_t amount = {messages, messages * size};
    tern_amount_add(&own->to_bins[to / tern_page_bin_width(RANKS)], amount);
    tern_amount_add(&own->sizes[tern_page_size_class(size)], amount);
    tern_named_amount_add(own->transports, TERN_PAGE_NAMES, to % 3 ? "verbs" : "shm", amount);
    tern_named_amount_add(own->communicators, TERN_PAGE_NAMES, "grid", amount);
    if (amount.bytes > own->to_favourite.bytes) {
        own->favourite = to;
        own->to_favourite = amount;
    }
}

int main(void)
{
    static tern_rank_traffic_t ranks[RANKS];
    for (size_t rank = 0; rank < RANKS; rank++) {
        tern_rank_traffic_t *own = &ranks[rank];
        snprintf(own->program, sizeof own->program, "halo");
        snprintf(own->host, sizeof own->host, "<i>node%zu", rank / 2);
        own->unexpected_peak = rank * rank % 99991;
        for (size_t step = 1; step < RANKS; step *= SIDE) {
            send(own, (rank + step) % RANKS, 500, 80000 / step);
            send(own, (rank + RANKS - step) % RANKS, 500, 80000 / step);
        }
        send(ranks, rank, 20, 50000);
    }
    tern_page_write(stdout, ranks, RANKS);
    return 0;
}
