/* A tree of findings, which tern-info prints as text or as JSON. */
#pragma once

#include <stdint.h>

typedef enum {
    TERN_INFO_RECORD,
    TERN_INFO_LIST, /* of records */
    TERN_INFO_TEXT,
    TERN_INFO_FLAG,
    TERN_INFO_NUMBER,
    TERN_INFO_BYTES, /* UINT64_MAX for no limit */
} tern_info_kind_t;

typedef struct tern_info {
    const char *key; /* null within a list */
    tern_info_kind_t kind;
    char *text; /* null for none */
    uint64_t number;
    struct tern_info *first, *next;
} tern_info_t;
