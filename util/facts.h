/* Each call appends a member to a record or a list. Keys are not copied, and nothing is freed. */
#pragma once

#include "tern/facts.h"
#include "util/memory.h"

static inline tern_fact_t *tern_facts_add(tern_fact_t *parent, const char *key,
                                          tern_fact_kind_t kind, uint64_t number)
{
    tern_fact_t **end = &parent->first;
    while (*end)
        end = &(*end)->next;
    *end = tern_malloc(sizeof **end);
    **end = (tern_fact_t){.key = key, .kind = kind, .number = number};
    return *end;
}

static inline tern_fact_t *tern_facts_record(tern_fact_t *parent, const char *key)
{
    return tern_facts_add(parent, key, TERN_FACT_RECORD, 0);
}

static inline tern_fact_t *tern_facts_list(tern_fact_t *parent, const char *key)
{
    return tern_facts_add(parent, key, TERN_FACT_LIST, 0);
}

static inline void tern_facts_flag(tern_fact_t *parent, const char *key, bool value)
{
    tern_facts_add(parent, key, TERN_FACT_FLAG, value);
}

/* An empty text is none. */
static inline tern_fact_t *tern_facts_text(tern_fact_t *parent, const char *key, const char *text)
{
    tern_fact_t *fact = tern_facts_add(parent, key, TERN_FACT_TEXT, 0);
    fact->text = text && *text ? tern_allocated(strdup(text), strlen(text)) : NULL;
    return fact;
}
