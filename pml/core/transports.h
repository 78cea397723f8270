/* The BTLs of this process, as the PML drives them. */
#pragma once

#include "common/help.h"
#include "pml/core/progress_lock.h"
#include "tern/component.h"

enum { TERN_MAX_TRANSPORTS = 16 };

/* A transport is one BTL module, with copies of its tables. A table that the BTL lacks is all
 * zeros. A stock BTL has none but the attributes, which follow from what its module states. */
typedef struct tern_transport {
    mca_btl_base_module_t *btl;
    tern_btl_entries_t entries;
    tern_btl_attributes_t attributes;
    tern_btl_inject_t inject;
    tern_btl_wait_t wait;
    tern_btl_peer_state_t peer_state;
    tern_btl_notified_write_t notified_write;
    tern_btl_rma_t rma;
} tern_transport_t;

/* This is a BTL component that has to be polled, and rings no doorbell. */
typedef struct tern_network {
    int (*poll)(tern_until_t until);
    const atomic_bool *is_active; /* or null */
    bool (*arm)(void);
    int descriptor;          /* or -1 */
    void (*end_burst)(void); /* or null */
} tern_network_t;

typedef struct tern_transports {
    size_t poll_count; /* of the components with a doorbell */
    int (*polls[TERN_MAX_TRANSPORTS])(tern_until_t until);
    tern_doorbell_t *doorbell;
    tern_wait_state_t *wait_state;         /* or null */
    tern_progress_state_t *progress_state; /* or null */
    /* It is null unless the BTL that has it is the only one with a doorbell. */
    bool (*await)(unsigned spins, size_t likely_size, tern_taker_t take, void *data);
    atomic_bool host_polls;  /* some peer's BTL moves only in opal_progress */
    atomic_bool never_sleep; /* some peer's BTL can wake no sleeper */
    /* Until a peer may be on a network, only the host's turns poll those. */
    atomic_bool needs_networks;
    size_t network_count;
    tern_network_t networks[TERN_MAX_TRANSPORTS];

    size_t count;
    tern_transport_t *all;
    const tern_callback_table_t *callbacks;
    tern_doorbell_t own_doorbell; /* for threads that wait for each other where no BTL has one */
} tern_transports_t;

extern tern_transports_t tern_transports;

/* Hands the callback table to every BTL on the host's list. Returns flags for the PML's module. */
int tern_transports_construct(opal_list_t *modules, const tern_callback_table_t *callbacks);
void tern_transports_destruct(void);

/* Has the BTLs find their endpoints for these processes, and ends the job if one has none. */
int tern_transports_add_procs(ompi_proc_t **procs, size_t count);

const tern_transport_t *tern_transport_of(const mca_btl_base_module_t *btl);

static inline bool tern_transport_is_stock(const tern_transport_t *transport)
{
    return !transport->entries.bind;
}

/* Finds routes to a process as the host would, but among tern's own BTLs, and with nothing that is
 * unsafe for the progress thread. Returns their number. */
size_t tern_transports_find_routes(ompi_proc_t *proc,
                                   mca_bml_base_btl_t routes[TERN_MAX_TRANSPORTS]);

/* Tells the wait loop that traffic now depends on this BTL. */
void tern_transports_use(const mca_btl_base_module_t *btl);

TERN_INLINE bool tern_transports_need_networks(void)
{
    return TERN_UNLIKELY(
        atomic_load_explicit(&tern_transports.needs_networks, memory_order_relaxed));
}

static inline const char *tern_transport_name(const mca_btl_base_module_t *btl)
{
    return tern_btl_short_name(btl->btl_component);
}

/* Ends the job. The peer may be null. */
_Noreturn TERN_COLD void tern_transport_failed(const mca_btl_base_module_t *btl,
                                               const opal_proc_t *peer, const char *cause);
