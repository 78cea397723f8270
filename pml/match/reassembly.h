/* The map of messages of which eager packets are missing, by sender and message id. Any packet may
 * be the first, and makes the entry; the one that brings the last byte removes it. All zeros is an
 * empty map. */
#pragma once

#include "util/table.h"

struct tern_request;
struct tern_kept_rendezvous;

/* The packets go to the receive if there is one yet, and otherwise to the waiting message. */
typedef struct tern_assembly {
    size_t missing;
    struct tern_request *receive;
    union {
        struct tern_kept_rendezvous *kept;
        struct tern_assembly *next_free;
    };
    bool pooled;
} tern_assembly_t;

/* A packet that has arrived cannot be refused. So when the pool is empty, an entry is allocated for
 * the one message and freed with it. Set `capacity`, and leave the rest zero. */
typedef struct tern_assembly_pool {
    size_t capacity;
    size_t made;
    tern_assembly_t *free;
} tern_assembly_pool_t;

typedef struct tern_reassembly {
    tern_table_t entries;
} tern_reassembly_t;

static inline uint64_t tern_reassembly_key(int32_t sender, uint32_t message_id)
{
    return (uint64_t)(uint32_t)sender << 32 | message_id;
}

static inline tern_assembly_t *tern_reassembly_find(const tern_reassembly_t *map, uint64_t key)
{
    tern_slot_t *slot = tern_table_find(&map->entries, key);
    return slot ? slot->value : NULL;
}

/* The key is not in the map, and some bytes are missing. */
tern_assembly_t *tern_reassembly_begin(tern_reassembly_t *map, tern_assembly_pool_t *pool,
                                       uint64_t key, size_t missing);

/* The key is in the map, and at most its missing bytes come. Returns whether the entry is gone. */
bool tern_reassembly_count(tern_reassembly_t *map, tern_assembly_pool_t *pool, uint64_t key,
                           size_t size);

/* Gives up the messages that are still incomplete. */
void tern_reassembly_destruct(tern_reassembly_t *map, tern_assembly_pool_t *pool);

void tern_assembly_pool_destruct(tern_assembly_pool_t *pool);
