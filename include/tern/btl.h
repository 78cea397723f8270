/* What a tern BTL offers the PML beyond Open MPI's BTL interface. */
#pragma once

#include "opal_config.h"

#include "opal/mca/btl/btl.h"

#include "tern/callbacks.h"
#include "tern/doorbell.h"
#include "tern/lock.h"

enum { TERN_BTL_MAJOR = 1, TERN_BTL_MINOR = 5 };

/* The sizes, in bytes of payload, at which a transport wants the protocols to change. */
typedef struct tern_tuning {
    size_t eager_limit;    /* most in a message of one packet */
    size_t medium_limit;   /* most in a message of several packets and no handshake */
    size_t fragment_size;  /* in each packet of a longer message */
    size_t zero_copy_from; /* least for which put or get beats copying */
    size_t split_from;     /* least for which both sides should move half each */
                           /* Since 1.1. They are zero unless the transport sets them. */
    size_t runt_size;      /* sent eagerly while the receiver reads the rest */
    size_t coalesce_limit; /* most in a message that may share its packet with others */
    size_t put_from;       /* least for which a put beats a get; zero for none */
                           /* Since 1.4, likewise. */
    size_t medium_piece;   /* in each packet of a medium message; zero for fragment_size */
    size_t uncached_above; /* with more under way, fragments land past the caches; zero for never */
} tern_tuning_t;

/* Most bytes in the packet that is left with a cookie. */
enum { TERN_NOTIFICATION_LIMIT = 16 };

/* Non-null once the caller of a poll has what it is waiting for. */
typedef volatile void *const volatile *tern_until_t;

static inline bool tern_has_come(tern_until_t until)
{
    return until && __atomic_load_n(until, __ATOMIC_RELAXED);
}

/* Whether it has taken the packet, which is aligned to 8 bytes. It calls no BTL. */
typedef bool (*tern_taker_t)(const void *packet, size_t size, void *data);

typedef struct tern_btl_entries {
    tern_contract_t contract;

    /* From now on packets with the table's tags go straight to its handlers, and the PML calls
     * `poll` in place of the host. */
    bool (*bind)(mca_btl_base_module_t *btl, const tern_contract_t *callbacks,
                 tern_refusal_t *refusal);
    void (*tune)(mca_btl_base_module_t *btl, tern_tuning_t *tuning);

    /* A threaded caller holds this lock around `send`, and from `reserve` to `commit`. */
    tern_lock_t *(*lock_of)(struct mca_btl_base_endpoint_t *endpoint);

    /* These send a packet of up to btl_max_send_size bytes, which then arrives with no further
     * call. False and null mean that there is no room now. A commit may be shorter than its
     * reservation. A BTL that cannot promise this leaves all three null, and gets descriptors. */
    bool (*send)(struct mca_btl_base_endpoint_t *endpoint, uint8_t tag, const void *header,
                 size_t header_size, const void *payload, size_t payload_size);
    void *(*reserve)(struct mca_btl_base_endpoint_t *endpoint, size_t size);
    void (*commit)(struct mca_btl_base_endpoint_t *endpoint, uint8_t tag, size_t size);

    /* The members from here on may be null. */

    /* Delivers arrivals and returns their number. It may stop early once `*until` is set, which
     * spares the messages behind the awaited one a copy. */
    int (*poll)(tern_until_t until);

    /* The bell that the BTL rings after each arrival. A BTL that polls and has none keeps its
     * users from sleeping. */
    tern_doorbell_t *(*doorbell)(void);

    /* False while put and get to this peer would only be emulated by copying. */
    bool (*zero_copy)(struct mca_btl_base_endpoint_t *endpoint);

    /* Since 1.1: the notified write, all three or none. The target takes a cookie, or gets zero if
     * there is none to be had. When the write that names the cookie has landed, the target's BTL
     * delivers the packet that was left with it. The cookie is returned, used or not. */
    uint32_t (*expect_write)(struct mca_btl_base_endpoint_t *endpoint, uint8_t tag,
                             const void *packet, size_t size);
    void (*release_cookie)(struct mca_btl_base_endpoint_t *endpoint, uint32_t cookie);
    int (*write_and_notify)(struct mca_btl_base_endpoint_t *endpoint, void *local, uint64_t remote,
                            mca_btl_base_registration_handle_t *local_handle,
                            mca_btl_base_registration_handle_t *remote_handle, size_t size,
                            uint32_t cookie, mca_btl_base_rdma_completion_fn_t callback,
                            void *data);

    /* Since 1.1, both or none: whether a process is waiting for its sends, and so at hand to do its
     * part of a transfer. `attend` counts this process's waiting threads up or down. */
    void (*count_waiting)(int change);
    bool (*is_waiting)(struct mca_btl_base_endpoint_t *endpoint);

    /* Since 1.2: a new endpoint for the same peer, with a lock of its own, so that threads can send
     * at the same time. It lasts as long as the first. */
    struct mca_btl_base_endpoint_t *(*new_shard)(struct mca_btl_base_endpoint_t *endpoint);

    /* Since 1.3, both or none: a word that a process sets before the modex, and that its peers read
     * with no call to PMIx. It is zero unless set. */
    void (*set_version)(uint64_t word);
    uint64_t (*version_of)(struct mca_btl_base_endpoint_t *endpoint);

    /* Since 1.3: looks for work so many times, and returns at the first. If that is a packet with
     * this tag, it may be offered to `take`. True if it was taken; all else is left to `poll`. */
    bool (*await)(unsigned spins, uint8_t tag, size_t likely_size, tern_taker_t take, void *data);

    /* Since 1.5: the position, among the peer's modules of this BTL, of the one that the endpoint
     * leads to. Without this entry it is that of the endpoint's own module. */
    size_t (*peer_module_of)(struct mca_btl_base_endpoint_t *endpoint);

    /* Since 1.5: whether a 64-bit add and compare-and-swap need nothing of the peer's process. */
    bool (*has_device_atomics)(struct mca_btl_base_endpoint_t *endpoint);
} tern_btl_entries_t;

#define TERN_BTL_CONTRACT                                                                          \
    {                                                                                              \
        TERN_BTL_MAJOR, TERN_BTL_MINOR, sizeof(tern_btl_entries_t)                                 \
    }

/* The module of every BTL component whose name has this prefix begins like this. */
#define TERN_BTL_PREFIX "tern_"

typedef struct tern_btl_module {
    mca_btl_base_module_t super;
    const tern_contract_t *entries;
} tern_btl_module_t;
