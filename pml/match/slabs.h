/* Memory for waiting messages, by size class, in slabs that go back to the system when they are
 * empty. All zeros is an empty allocator. */
#pragma once

#include "util/base.h"

enum {
    TERN_SLAB_LARGEST = 40 << 10, /* larger blocks come from malloc */
    TERN_SLAB_CLASSES = 48,
};

typedef struct tern_slabs {
    void *with_room[TERN_SLAB_CLASSES]; /* chains of slabs */
    void *spare;                        /* empty slabs, kept for the next burst */
    size_t spare_count;
    size_t mapped; /* bytes in all slabs */
} tern_slabs_t;

/* The memory is aligned to 16 bytes. */
void *tern_slabs_alloc(tern_slabs_t *slabs, size_t size);
void tern_slabs_release(tern_slabs_t *slabs, void *block, size_t size);

/* Gives back every slab that is empty. */
void tern_slabs_destruct(tern_slabs_t *slabs);
