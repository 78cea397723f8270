/* What a tern BTL tells and gives the PML, beyond Open MPI's BTL interface. */
#pragma once

#include "opal_config.h"

#include "opal/mca/btl/btl.h"

#include "tern/callbacks.h"
#include "tern/doorbell.h"
#include "tern/lock.h"

enum { TERN_BTL_MAJOR = 2, TERN_BTL_MINOR = 3 };

/* Initializes the `contract` of any table in this file or in component.h. */
#define TERN_BTL_CONTRACT(table) .contract = {TERN_BTL_MAJOR, TERN_BTL_MINOR, sizeof(table)}

typedef struct mca_btl_base_endpoint_t tern_endpoint_t;

/* These are a transport's costs, and the payloads at which one protocol overtakes another. */
typedef struct tern_btl_attributes {
    tern_contract_t contract;
    size_t packet_overhead;  /* about how many nanoseconds the processor needs to send a packet */
    size_t eager_limit;      /* most in a message of one packet */
    size_t medium_limit;     /* most in a message of several packets and no handshake */
    size_t medium_piece;     /* in each packet of such a message; zero for fragment_size */
    size_t fragment_size;    /* in each packet of a longer message */
    size_t rndv_eager_limit; /* most to send ahead of a put; zero for a whole packet */
    size_t zero_copy_from;   /* least for which put or get beats copying */
    size_t split_from;       /* least for which both sides should move half each */
    size_t put_from;         /* least for which a put beats a get; zero for never */
    size_t short_limit;      /* most in a packet, headers included, that `inject_short` takes */
} tern_btl_attributes_t;

/* A transport has this if its packets, once it has taken them, arrive with no further call. Any
 * other gets Open MPI's descriptors. */
typedef struct tern_btl_inject {
    tern_contract_t contract;
    /* A threaded caller holds this lock around `send`, and from `reserve` to `commit`. */
    tern_lock_t *(*lock_of)(tern_endpoint_t *endpoint);
    /* A packet has up to btl_max_send_size bytes. False and null mean that there is no room now. A
     * commit may be shorter than its reservation. */
    bool (*send)(tern_endpoint_t *endpoint, uint8_t tag, const void *header, size_t header_size,
                 const void *payload, size_t payload_size);
    void *(*reserve)(tern_endpoint_t *endpoint, size_t size);
    void (*commit)(tern_endpoint_t *endpoint, uint8_t tag, size_t size);
    /* Makes another endpoint for the same peer, with a lock of its own, so that threads can send at
     * the same time. The shard lasts as long as the first endpoint. This member may be null. */
    tern_endpoint_t *(*new_shard)(tern_endpoint_t *endpoint);
    /* Tells whether packets with so many bytes in all would be taken now, and leave room for a few
     * hundred headers. The caller holds the lock. This member may be null. */
    bool (*has_room)(tern_endpoint_t *endpoint, size_t size);
} tern_btl_inject_t;

/* Returns whether it has taken the packet, which is aligned to 8 bytes. It calls no BTL. */
typedef bool (*tern_taker_t)(uint8_t tag, const void *packet, size_t size, void *data);

/* A transport has this if it has better ways to wait than `poll`. Any member may be null. */
typedef struct tern_btl_wait {
    tern_contract_t contract;
    /* The BTL rings this bell after each arrival. One that polls, and has neither this nor a
     * descriptor, prevents sleep. */
    tern_doorbell_t *(*doorbell)(void);
    /* Looks for work so many times, and returns at the first. If that is a packet, it
     * may hand it to `take`. It returns true if that took it, and leaves all else to `poll`. */
    bool (*await)(unsigned spins, size_t likely_size, tern_taker_t take, void *data);
    /* A transport without a doorbell has these two if the kernel can tell of its arrivals. The
     * descriptor serves all the component's modules for as long as they last, or is -1. Once `arm`
     * has returned true, it polls as readable when `poll` has work. False means "poll again first".
     */
    int (*descriptor)(void);
    bool (*arm)(void);
    /* The BTL keeps this set while it has work to finish, or has lately sent or received. At other
     * times a wait may poll it on only some of its turns. */
    const atomic_bool *is_active;
    /* Sends the packets that the BTL holds back for others to join them. Every wait and test of the
     * application's calls this or `poll`, even one whose requests are complete. */
    void (*end_burst)(void);
} tern_btl_wait_t;

/* This is what a process shows of the call that it is blocked in. Only the PML interprets it. */
typedef struct tern_wait_state {
    _Atomic uint64_t sends;
    atomic_bool has_long_receive;
} tern_wait_state_t;

/* This is what a process shows of its progress thread. The doorbell is rung only for a packet that
 * needs an answer, or when there is no room. */
typedef struct tern_progress_state {
    tern_doorbell_t doorbell;
    atomic_bool is_away;        /* the application is outside MPI */
    atomic_bool has_spare_core; /* the thread is about to look, or has, and costs nobody time */
} tern_progress_state_t;

/* A transport has this if a process can read a few words of its peer's without a message. Its puts
 * and gets are then the processor's work, and the PML chooses among the protocols by their times.
 */
typedef struct tern_btl_peer_state {
    tern_contract_t contract;
    /* This word is set before the modex, and spares the peers a call to PMIx. */
    void (*set_version)(uint64_t word);
    uint64_t (*version_of)(tern_endpoint_t *endpoint);
    /* A null endpoint stands for this process. The state begins as zeros. */
    tern_wait_state_t *(*wait_state_of)(tern_endpoint_t *endpoint);
    /* So it is here. Peers read this state often, so it wants a cache line of its own. */
    tern_progress_state_t *(*progress_state_of)(tern_endpoint_t *endpoint);
} tern_btl_peer_state_t;

enum { TERN_NOTIFICATION_LIMIT = 16 }; /* bytes */

/* A transport has this if its writes carry immediate data. The target leaves a packet with its BTL,
 * and gets a cookie for it, or zero if none is free. When the write with that cookie has landed,
 * the BTL delivers the packet. The target releases the cookie, used or not. */
typedef struct tern_btl_notified_write {
    tern_contract_t contract;
    uint32_t (*expect)(tern_endpoint_t *endpoint, uint8_t tag, const void *packet, size_t size);
    void (*release)(tern_endpoint_t *endpoint, uint32_t cookie);
    int (*write)(tern_endpoint_t *endpoint, void *local, uint64_t remote,
                 mca_btl_base_registration_handle_t *local_handle,
                 mca_btl_base_registration_handle_t *remote_handle, size_t size, uint32_t cookie,
                 mca_btl_base_rdma_completion_fn_t callback, void *data);
} tern_btl_notified_write_t;

/* A transport has this if put, get and atomics differ between peers. Any member may be null. */
typedef struct tern_btl_rma {
    tern_contract_t contract;
    /* It is false while put and get to this peer would only be emulated by copying. */
    bool (*is_zero_copy)(tern_endpoint_t *endpoint);
    /* Tells whether a put or get on the endpoint reaches memory that the peer has registered with
     * its first module of this BTL. Without this member, one on the own first module does. */
    bool (*reaches_first_module)(tern_endpoint_t *endpoint);
    /* It is true if a 64-bit add and compare-and-swap need nothing of the peer's process. */
    bool (*has_device_atomics)(tern_endpoint_t *endpoint);
} tern_btl_rma_t;

/* It becomes non-null once the caller of a poll has what it is waiting for. */
typedef volatile void *const volatile *tern_until_t;

static inline bool tern_has_come(tern_until_t until)
{
    return until && __atomic_load_n(until, __ATOMIC_RELAXED);
}

typedef struct tern_btl_entries {
    tern_contract_t contract;
    /* From now on packets with the table's tags go straight to its handlers, and the PML calls
     * `poll` in place of the host. Every member after this one may be null. */
    bool (*bind)(mca_btl_base_module_t *btl, const tern_contract_t *callbacks,
                 tern_refusal_t *refusal);
    /* Delivers the arrivals of all the component's modules, and returns their number. It may stop
     * once `*until` is set, which spares the messages behind the awaited one a copy. */
    int (*poll)(tern_until_t until);
    const tern_btl_inject_t *inject;
    const tern_btl_wait_t *wait;
    const tern_btl_peer_state_t *peer_state;
    const tern_btl_notified_write_t *notified_write;
    const tern_btl_rma_t *rma;
    /* A transport without `inject` has this if its short packets arrive with no further call. It is
     * as `send` there, but needs no lock, and also refuses a packet above the `short_limit`. */
    bool (*inject_short)(tern_endpoint_t *endpoint, uint8_t tag, const void *header,
                         size_t header_size, const void *payload, size_t payload_size);
} tern_btl_entries_t;

/* The module of every BTL component whose name has this prefix begins like this. */
#define TERN_BTL_PREFIX "tern_"

typedef struct tern_btl_module {
    mca_btl_base_module_t super;
    const tern_btl_entries_t *entries;
    const tern_btl_attributes_t *attributes;
} tern_btl_module_t;
