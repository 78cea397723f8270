/* The version header with which every table between the PML and a BTL begins. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* A minor version only appends members, and a null member is one that is not offered. */
typedef struct tern_contract {
    uint16_t major;
    uint16_t minor;
    uint32_t size; /* of the whole table */
} tern_contract_t;

typedef struct tern_refusal {
    char text[128];
} tern_refusal_t;

/* Copies the table `offered` into `table`, which has the version and size `own`. Members that an
 * older table lacks become null, and so do all if `offered` is null. On refusal `table` is
 * untouched. */
static inline bool tern_contract_adopt(void *table, tern_contract_t own,
                                       const tern_contract_t *offered, tern_refusal_t *refusal)
{
    if (!offered)
        return memset(table, 0, own.size);
    if (offered->major != own.major) {
        snprintf(refusal->text, sizeof refusal->text,
                 "the table has version %u.%u, and its user needs major version %u (it has %u.%u)",
                 offered->major, offered->minor, own.major, own.major, own.minor);
        return false;
    }
    if (offered->size < sizeof *offered || offered->size % sizeof(void *)) {
        snprintf(refusal->text, sizeof refusal->text, "no table has the size of %u bytes",
                 offered->size);
        return false;
    }
    memset(table, 0, own.size);
    memcpy(table, offered, offered->size < own.size ? offered->size : own.size);
    return true;
}
