/* Lists what a batch fetches, and deals its reply out. */
#include "osc/fetches.h"

#include "util/memory.h"

enum { FIRST_CAPACITY = 16 };

tern_osc_fetches_t *tern_osc_fetches_add(tern_osc_fetches_t *fetches, tern_osc_fetch_t fetch)
{
    if (!fetches) {
        fetches = tern_malloc(sizeof *fetches + FIRST_CAPACITY * sizeof fetch);
        *fetches = (tern_osc_fetches_t){.capacity = FIRST_CAPACITY};
    }
    fetches->size += fetch.size;
    /* The pieces of one access have one place, so that their reply needs no copy. */
    tern_osc_fetch_t *last = fetches->count ? &fetches->all[fetches->count - 1] : NULL;
    if (last && last->operation == fetch.operation && last->result + last->size == fetch.result) {
        last->size += fetch.size;
        return fetches;
    }
    if (fetches->count == fetches->capacity) {
        fetches->capacity *= 2;
        fetches = tern_realloc(fetches, sizeof *fetches + fetches->capacity * sizeof fetch);
    }
    if (fetch.operation)
        tern_osc_operation_retain(fetch.operation);
    fetches->all[fetches->count++] = fetch;
    return fetches;
}

char *tern_osc_fetches_close(tern_osc_fetches_t *fetches)
{
    if (fetches->count == 1)
        return fetches->all->result;
    return fetches->reply = tern_malloc(fetches->size);
}

void tern_osc_fetches_deliver(tern_osc_fetches_t *fetches)
{
    for (size_t i = 0, at = 0; i < fetches->count; at += fetches->all[i++].size) {
        const tern_osc_fetch_t *fetch = &fetches->all[i];
        if (fetches->reply)
            tern_copy(fetch->result, fetches->reply + at, fetch->size);
        if (fetch->operation)
            tern_osc_operation_release(fetch->operation);
    }
    free(fetches->reply);
    free(fetches);
}
