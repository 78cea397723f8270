/* Each call appends a member to a record or a list. Keys are not copied, and nothing is freed. */
#pragma once

#include "tern/info.h"
#include "util/memory.h"

static inline tern_info_t *tern_info_add(tern_info_t *parent, const char *key,
                                         tern_info_kind_t kind, uint64_t number)
{
    tern_info_t **end = &parent->first;
    while (*end)
        end = &(*end)->next;
    *end = tern_malloc(sizeof **end);
    **end = (tern_info_t){.key = key, .kind = kind, .number = number};
    return *end;
}

static inline tern_info_t *tern_info_record(tern_info_t *parent, const char *key)
{
    return tern_info_add(parent, key, TERN_INFO_RECORD, 0);
}

static inline tern_info_t *tern_info_list(tern_info_t *parent, const char *key)
{
    return tern_info_add(parent, key, TERN_INFO_LIST, 0);
}

static inline void tern_info_flag(tern_info_t *parent, const char *key, bool value)
{
    tern_info_add(parent, key, TERN_INFO_FLAG, value);
}

/* An empty text is none. */
static inline tern_info_t *tern_info_text(tern_info_t *parent, const char *key, const char *text)
{
    tern_info_t *item = tern_info_add(parent, key, TERN_INFO_TEXT, 0);
    item->text = text && *text ? tern_allocated(strdup(text), strlen(text)) : NULL;
    return item;
}
