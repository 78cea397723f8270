/* The BTLs of this process, as the PML drives them. */
#pragma once

#include "common/threads.h"
#include "tern/btl.h"

enum { TERN_MAX_TRANSPORTS = 16 };

typedef struct tern_transports {
    size_t poll_count;
    int (*polls[TERN_MAX_TRANSPORTS])(tern_until_t until);
    tern_doorbell_t *doorbell;
    void (*count_waiting)(int change); /* or null */
    /* Null unless it is of the only BTL that has a poll. */
    bool (*await)(unsigned spins, uint8_t tag, size_t likely_size, tern_taker_t take, void *data);
    atomic_bool host_polls;  /* some peer's BTL moves only in opal_progress */
    atomic_bool never_sleep; /* some peer's BTL rings no bell */
} tern_transports_t;

extern tern_transports_t tern_transports;

/* Hands the callback table to every BTL. Returns the flags for the PML's module. */
int tern_transports_open(void);

void tern_transports_set_version(uint64_t word);

/* The part of that which the host allows only after it has added the first peers. */
int tern_transports_register(void);

/* Null for a stock BTL. */
const tern_btl_entries_t *tern_transports_entries(const mca_btl_base_module_t *btl);

/* Tells the wait loop that traffic now depends on this BTL. */
void tern_transports_use(const mca_btl_base_module_t *btl);

static inline const char *tern_transport_name(const mca_btl_base_module_t *btl)
{
    return btl->btl_component->btl_version.mca_component_name;
}

/* For the caller to free. */
char *tern_transports_names(void);

/* These end the job. The peer may be null. */
_Noreturn TERN_COLD void tern_transport_failed(const mca_btl_base_module_t *btl,
                                               const opal_proc_t *peer, const char *cause);
_Noreturn TERN_COLD void tern_malformed(const mca_btl_base_module_t *btl, const char *fault);
