/* Memory that the processes of a node share, and that proves to be the one that was meant.
 *
 * It is System V memory if that is to be had: marked for removal as soon as it is made, it leaves
 * nothing behind and does not depend on the size of /dev/shm. Otherwise it is a file. Unlike a
 * memfd, both can be reached by peers that may not inspect this process. */
#pragma once

#include "util/base.h"

typedef enum {
    TERN_SHARED_SYSTEM_V,
    TERN_SHARED_DEV_SHM,
    TERN_SHARED_SESSION_FILE,
    TERN_SHARED_KINDS
} tern_shared_kind_t;

/* This is all that another process needs in order to attach. */
typedef struct tern_shared_name {
    uint64_t size;
    uint64_t token; /* is random, and is stored behind the memory */
    uint32_t kind;
    int32_t id; /* for shmat */
} tern_shared_name_t;

/* The memory is zeroed and begins on a page. These two return null with errno set if they fail;
 * for the first, that is System V's reason. */
void *tern_shared_create(tern_shared_name_t *name, size_t size);
void *tern_shared_attach(const tern_shared_name_t *name);

void tern_shared_detach(const tern_shared_name_t *name, void *memory);

/* The creator calls this once nobody else will attach. */
void tern_shared_unlink(const tern_shared_name_t *name);

/* Processes with the same number can attach each other's memory of every kind. It is zero if this
 * process cannot tell. */
uint64_t tern_shared_scope(void);

/* Identifies this process's namespace of a kind such as "pid". Zero stands for a hidden one. */
uint64_t tern_namespace_id(const char *kind);
