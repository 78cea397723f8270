/* A tree of findings, which tern-info prints as text or as JSON. */
#pragma once

#include <stdint.h>

typedef enum {
    TERN_FACT_RECORD,
    TERN_FACT_LIST, /* of records */
    TERN_FACT_TEXT,
    TERN_FACT_FLAG,
    TERN_FACT_NUMBER,
    TERN_FACT_BYTES, /* UINT64_MAX for no limit */
} tern_fact_kind_t;

typedef struct tern_fact {
    const char *key; /* null within a list */
    tern_fact_kind_t kind;
    char *text; /* null for none */
    uint64_t number;
    struct tern_fact *first, *next;
} tern_fact_t;
