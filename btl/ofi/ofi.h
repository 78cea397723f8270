/* btl/tern_ofi: libfabric's reliable datagrams. Each device in use is a rail, and a BTL module.
 *
 * Most providers need this process's polling to get a packet out. So a send counts as done only
 * when its completion has been read, except for a short one on a provider that injects. */
#pragma once

#include "btl/common/activity.h"
#include "btl/common/cache.h"
#include "btl/common/cookies.h"
#include "btl/ofi/providers.h"
#include "common/params.h"

enum {
    TERN_OFI_LAYOUT = 1,
    TERN_OFI_MAX_RAILS = 4,
    TERN_OFI_NAME_LIMIT = 128,
};

enum { TERN_OFI_WAIT_AUTO, TERN_OFI_WAIT_ALWAYS, TERN_OFI_WAIT_NEVER };

typedef struct tern_ofi_settings {
    size_t use;
    char **provider_include, **provider_exclude, **if_include;
    size_t packet_size, operations, multi_receive, rma, notified_write, inject, timeout;
    size_t wait_object;
} tern_ofi_settings_t;

/* Every packet has this, since a provider names only senders that are in the address vector. */
typedef struct tern_ofi_header {
    uint32_t job, rank;
    uint32_t tag;
    uint32_t secret; /* the receiver's */
} tern_ofi_header_t;

enum {
    TERN_OFI_FEATURE_RMA = 1 << 0,
    TERN_OFI_FEATURE_NOTIFIED_WRITE = 1 << 1,
    /* A better provider did not open, so peers may have another, and then take another transport.
     */
    TERN_OFI_FEATURE_FALLBACK = 1 << 2,
};

/* This is what a rank publishes for each rail. */
typedef struct tern_ofi_address {
    uint32_t layout;
    uint32_t features;
    uint32_t packet_size;
    uint32_t name_size;
    char provider[32];
    char name[TERN_OFI_NAME_LIMIT];
    uint32_t secret; /* random, so that packets of other jobs are turned away */
    uint32_t reserved;
} tern_ofi_address_t;

typedef struct tern_ofi_endpoint {
    tern_endpoint_t super;
    struct tern_ofi_rail *rail;
    uint32_t features; /* that both ends have */
    /* The rail's lock guards the rest. */
    fi_addr_t destination; /* FI_ADDR_NOTAVAIL until first use */
    size_t operations;     /* under way */
    bool refused;          /* the provider would not take the last one */
    bool moved;            /* one has completed since the watch last looked */
    bool unanswered;       /* no packet has come from the peer since the last one was posted */
    unsigned stalled_seconds;
    tern_ofi_address_t address;
} tern_ofi_endpoint_t;

typedef enum { TERN_OFI_SEND, TERN_OFI_RMA, TERN_OFI_RECEIVE } tern_ofi_kind_t;

/* This is the context of everything that is posted. */
typedef struct tern_ofi_operation {
    struct fi_context2 scratch; /* the provider's */
    tern_ofi_kind_t kind;
    char *buffer;
    tern_fifo_item_t link;
    tern_ofi_endpoint_t *endpoint;
    union {
        void *token; /* null for an injected send */
        tern_rma_t rma;
        struct { /* of a buffer for many packets */
            size_t received, furthest;
            bool released;
        };
    };
} tern_ofi_operation_t;

typedef struct tern_ofi_rail {
    tern_btl_t btl;
    size_t index;
    struct fi_info *info;
    unsigned traits;
    bool has_wait_object;
    tern_ofi_address_t address;

    /* It guards every call into the domain, and all below. Nothing is called beneath it. */
    tern_lock_t lock;
    tern_lock_t polling;
    atomic_bool in_use;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    tern_table_t peers; /* by job and rank */

    char *memory; /* all buffers */
    struct fid_mr *memory_region;
    void *memory_descriptor;
    tern_ofi_operation_t *operations; /* sends and RMA, then receives */
    size_t operation_count, receive_count, receive_size;
    tern_fifo_t idle, unposted_receives;
    bool multi_receive;
    size_t inject_size; /* with the header; zero if it does not inject */
    size_t injected;    /* under way */

    uint64_t last_key;
    tern_cookies_t cookies;
    unsigned idle_polls;
    int64_t last_watch;
    tern_count_t bytes_sent;
} tern_ofi_rail_t;

typedef struct tern_ofi_counters {
    tern_count_t packets, injections, rma_bytes, notifications, refusals, foreign_packets;
} tern_ofi_counters_t;

extern tern_ofi_settings_t tern_ofi_settings;
extern tern_ofi_counters_t tern_ofi_counters;
extern tern_activity_t tern_ofi_activity;
TERN_EXPORT extern tern_btl_component_t mca_btl_tern_ofi_component;

static inline tern_ofi_endpoint_t *tern_ofi_endpoint_of(tern_endpoint_t *super)
{
    return (tern_ofi_endpoint_t *)super;
}

static inline tern_ofi_rail_t *tern_ofi_rail_of(tern_btl_t *btl)
{
    return (tern_ofi_rail_t *)btl;
}

static inline bool tern_ofi_has(const tern_ofi_rail_t *rail, tern_ofi_trait_t trait)
{
    return rail->traits & trait;
}

static inline bool tern_ofi_needs(const tern_ofi_rail_t *rail, int mr_mode)
{
    return rail->info->domain_attr->mr_mode & mr_mode;
}

/* Without FI_MR_LOCAL not even an array of nulls will do: opx takes the array for a descriptor. */
static inline void **tern_ofi_descriptors(const tern_ofi_rail_t *rail, void **descriptor)
{
    return tern_ofi_needs(rail, FI_MR_LOCAL) ? descriptor : NULL;
}

/* choice.c */

/* Returns how many of `chosen` it has set, for the caller to free. It passes over the providers in
 * `tried`. Unless `required`, it takes only those with hardware of their own. */
size_t tern_ofi_choose(bool required, char **tried, struct fi_info *chosen[TERN_OFI_MAX_RAILS]);

/* These explain why none is chosen. The second ends the job. */
tern_availability_t tern_ofi_why_none(void);
_Noreturn void tern_ofi_report_none(void);

/* Adds each provider and device that could serve. */
void tern_ofi_list_offers(tern_info_t *list, const tern_ofi_rail_t *rails, size_t rail_count);

/* rail.c */

/* Takes `info` over. Returns null, or the call that failed, with its code in `*error`. Either way
 * the rail has to be closed. */
const char *tern_ofi_rail_open(tern_ofi_rail_t *rail, struct fi_info *info, int *error);
void tern_ofi_rail_close(tern_ofi_rail_t *rail);

/* Ends the job. The peer may be null. */
_Noreturn TERN_COLD void tern_ofi_fail(const tern_ofi_rail_t *rail, const tern_ofi_endpoint_t *peer,
                                       const char *action, const char *cause);

/* memory.c */
int tern_ofi_register(tern_ofi_rail_t *rail, void *base, size_t size, uint64_t access,
                      struct fid_mr **region);
bool tern_ofi_register_memory(tern_btl_t *btl, void *base, size_t size, bool writable,
                              tern_registration_t *registration);
void tern_ofi_deregister_memory(tern_btl_t *btl, tern_registration_t *registration);

/* monitor.c. It is opened before the first domain, and closed after the last. */
void tern_ofi_monitor_open(void);
void tern_ofi_monitor_close(void);

/* peers.c */
tern_endpoint_t *tern_ofi_reach(tern_btl_t *btl, opal_proc_t *proc);
tern_endpoint_t *tern_ofi_sender_of(tern_ofi_rail_t *rail, const tern_ofi_header_t *header);

/* The rail is locked. */
fi_addr_t tern_ofi_destination(tern_ofi_endpoint_t *endpoint);

/* post.c */
bool tern_ofi_submit(tern_endpoint_t *super, uint8_t tag, const tern_segment_t segments[2],
                     void *token);
bool tern_ofi_inject(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                     const void *payload, size_t payload_size);
tern_rma_outcome_t tern_ofi_perform(const tern_rma_t *rma);
bool tern_ofi_has_rma(tern_endpoint_t *super);

/* receive.c. The rail is locked for the first. */
void tern_ofi_post_receives(tern_ofi_rail_t *rail);
void tern_ofi_on_receive(tern_ofi_rail_t *rail, tern_ofi_operation_t *receive,
                         const struct fi_cq_data_entry *entry);

/* complete.c */
int tern_ofi_rail_poll(tern_ofi_rail_t *rail);

/* Waits a while for injected sends, which closing the endpoint would drop. */
void tern_ofi_rail_drain(tern_ofi_rail_t *rail);

/* watch.c. The rail is locked. */
void tern_ofi_watch(tern_ofi_rail_t *rail);

/* Has the next idle poll look at the clock, since a process that sleeps polls rarely. */
void tern_ofi_watch_soon(tern_ofi_rail_t *rail);

/* sleep.c. The first returns a descriptor for the caller to close, or -1 if a rail has none. */
int tern_ofi_join_wait_objects(const tern_ofi_rail_t *rails, size_t count);
bool tern_ofi_rail_arm(tern_ofi_rail_t *rail);
