/* The places for the bytes that one batch fetches, which come back end to end in one reply. */
#pragma once

#include "osc/operation.h"

typedef struct tern_osc_fetch {
    char *result;
    size_t size;
    tern_osc_operation_t *operation; /* it is retained until the bytes are there; may be null */
} tern_osc_fetch_t;

typedef struct tern_osc_fetches {
    size_t size, count, capacity;
    char *reply; /* null if the reply lands in the only place */
    tern_osc_fetch_t all[];
} tern_osc_fetches_t;

/* `fetches` is null for the first. Returns the list, which may have moved. */
tern_osc_fetches_t *tern_osc_fetches_add(tern_osc_fetches_t *fetches, tern_osc_fetch_t fetch);

/* Ends the list, and returns the buffer for the reply. */
char *tern_osc_fetches_close(tern_osc_fetches_t *fetches);

/* Deals the reply out, and frees the list. */
void tern_osc_fetches_deliver(tern_osc_fetches_t *fetches);
