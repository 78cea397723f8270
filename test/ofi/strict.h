/* A libfabric provider that demands what those without hardware do not, and aborts when one of its
 * rules is broken. It is preloaded, hides all other providers, and reaches one node only.
 *
 * STRICT_profile lists the providers that it plays (strict_profiles.c), and STRICT_failing names
 * one that does not open. STRICT_devices and STRICT_driver replace the profile's. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define EXPORTED __attribute__((visibility("default")))

/* This is what becomes of the completion data of a write. */
enum { CARRIED, REFUSED, DROPPED };

/* Each is read from STRICT_<name> in the environment, or is the profile's, or as given here. */
// clang-format off
#define SETTINGS(X) \
    X(seed, 1) \
    X(version, FI_VERSION(2, 6)) /* of libfabric */ \
    X(av_type, FI_AV_UNSPEC) \
    X(one_av_type, 0)   /* it has no other */ \
    X(context, 0)       /* 1: FI_CONTEXT, 2: FI_CONTEXT2 */ \
    X(regions_first, 0) /* as on cxi, an endpoint with bound regions does not close */ \
    X(rx_cq_data, 0) \
    X(mr_local, 0) \
    X(mr_virt_addr, 0) \
    X(mr_prov_key, 0) \
    X(mr_endpoint, 0) \
    X(key_size, 8) \
    X(max_msg_size, 1 << 20) \
    X(max_send_size, SIZE_MAX) /* which it does not report */ \
    X(inject_size, 0) \
    X(iov_limit, IOV_LIMIT) \
    X(longest_gather, SIZE_MAX) /* a longer send is a message for each buffer, and one more */ \
    X(array_is_descriptor, 0)   /* a send reads the array of descriptors as if it were one */ \
    X(write_data, CARRIED) \
    X(knows_initiator, 0) /* the target of a read or write must have inserted its origin */ \
    X(reads_from_api, 0)  /* with an older API, reads are emulated */ \
    X(cq_data_size, 4) \
    X(multi_recv, 1) \
    X(release_alone, 0) \
    X(multi_recv_overhead, 0) /* for each message, and not checked for */ \
    X(early_options, 0)       /* FI_OPT_MIN_MULTI_RECV is ignored after fi_enable */ \
    X(late_options, 0)        /* it crashes before */ \
    X(event_queue, 0)         /* the default size of a queue whose overflow is flow control */ \
    X(list_entries, SIZE_MAX) /* for unexpected messages, with matching in hardware */ \
    X(match_mode_option, 0) \
    X(departs_at_once, 0)     /* a packet leaves when it is posted */ \
    X(bounce_percent, 0)      /* but these are turned away, and leave when the sender polls */ \
    X(rnr_option, 0)          /* FI_OPT_EFA_RNR_RETRY can prevent that */ \
    X(slow_acks, 0)           /* a send completes once its receiver has polled */ \
    X(connect_seconds, 0)     /* so long a first send waits for a peer's later endpoint */ \
    X(receive_thread, 0)      /* which answers for those too */ \
    X(cache, 0)               /* a domain uses libfabric's cache of registrations */ \
    X(needs_monitor, 0)       /* and does not open without a monitor */ \
    X(pins_buffers, 0)        /* each local buffer is pinned, unless that cache has it */ \
    X(other_user, 0)          /* another library uses the cache until the process ends */ \
    X(wait_object, 0)         /* a queue may have a descriptor, which ticks for lack of interrupts */ \
    X(queue_size, 256) \
    X(shuffle, 0) \
    X(hoard, 0) /* notifications and injected sends stay in the queue until no more come */ \
    X(dawdle, 0)    /* yield within calls, to let another thread in */ \
    X(again_percent, 0) \
    X(unregistered_percent, 0) \
    X(fail_send, 0) \
    X(fail_rma, 0) \
    X(fail_arrival, 0) /* the number of the one that fails */
// clang-format on

/* Printed in one line when a domain is closed. */
// clang-format off
#define TALLIES(X) \
    X(sends) \
    X(injected_sends) \
    X(bounces) \
    X(split_sends) \
    X(pins) \
    X(cache_hits) \
    X(invalidations) \
    X(flow_controls) \
    X(emulated_reads) \
    X(reads) \
    X(writes) \
    X(arrivals) \
    X(longest_rma) \
    X(refusals) \
    X(overtakers) \
    X(scratch_checks) \
    X(descriptor_checks) \
    X(remote_accesses) \
    X(registrations) \
    X(enabled_regions) \
    X(failed_registrations) \
    X(key_clashes) \
    X(single_receives) \
    X(releases_with_data) \
    X(releases_alone) \
    X(consuming_notifications) \
    X(unsolicited_notifications) \
    X(fullest_queue) \
    X(wait_objects_asked) \
    X(trywaits) \
    X(thread_changes)
// clang-format on

#define SETTING_MEMBER(name, preset) size_t name;
#define TALLY_MEMBER(name) size_t name;
typedef struct settings {
    SETTINGS(SETTING_MEMBER)
} settings_t;
extern settings_t strict; /* of the fabric that was opened last */

typedef struct profile {
    const char *name; /* which is also the fabric's */
    const char *provider, *devices, *driver;
    void (*apply)(settings_t *is);
} profile_t;

enum { IOV_LIMIT = 2, PEER_LIMIT = 64, ERROR_NUMBER = 4242, MAP_ADDRESSES = 0x7000 };

typedef struct name {
    int pid, file;
} name_t;
typedef struct inbox inbox_t;

typedef struct region {
    struct fid_mr fid;
    struct device *device;
    LIST_ENTRY(region) link;
    char *base;
    size_t size, users;
    uint64_t access, key;
    bool bound, enabled;
} region_t;

typedef enum { SEND, WRITE, READ, REPLY } kind_t;

typedef struct packet {
    TAILQ_ENTRY(packet) link;
    kind_t kind;
    name_t from, to;
    struct operation *operation; /* in the initiator's memory */
    uint64_t flags, address, key, data;
    size_t wanted, size;
    char bytes[];
} packet_t;

/* From its posting until its completion has been read. */
typedef struct operation {
    LIST_ENTRY(operation) link;
    TAILQ_ENTRY(operation) receive_link;
    void *context;
    uint64_t flags;
    struct iovec pieces[IOV_LIMIT];
    region_t *regions[IOV_LIMIT];
    size_t size, used;
    bool is_injected;
    char *original; /* of the data that is sent or written */
} operation_t;

typedef struct completion {
    TAILQ_ENTRY(completion) link;
    struct fi_cq_data_entry entry;
    operation_t *ended;
    bool failed;
} completion_t;

typedef struct packets {
    TAILQ_HEAD(, packet) list;
    size_t count;
} packets_t;

/* A domain, which has room for one object of each kind. */
typedef struct device {
    struct fid_domain domain;
    struct fid_av av;
    struct fid_cq cq;
    struct fid_ep ep;
    atomic_bool entered;
    const void *last_thread;
    unsigned random;
    size_t open_objects, transmits, receive_count, min_multi_recv, cq_size, cq_count, peer_count;
    bool has_av, has_cq, enabled, retries_for_ever, matches_in_software, is_connected[PEER_LIMIT];
    const profile_t *profile;
    uint32_t api_version;
    fi_addr_t first_address;
    name_t name, peers[PEER_LIMIT];
    struct {
        name_t name;
        inbox_t *inbox;
    } inboxes[PEER_LIMIT]; /* its own is the first */
    LIST_HEAD(, region) regions;
    LIST_HEAD(, operation) operations;
    TAILQ_HEAD(, operation) receives;
    TAILQ_HEAD(, completion) completions, hoard;
    double last_hoarded;
    int wait_object; /* or -1 */
    packets_t leaving, arrived;
    struct {
        TALLIES(TALLY_MEMBER)
    } tally;
} device_t;

#define RULE(condition, ...) ((condition) ? (void)0 : broken(__VA_ARGS__))
#define DEVICE_OF(object, member) ((device_t *)((char *)(object)-offsetof(device_t, member)))

/* Declares `device`, and holds it until the function returns. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration can have none */
#define ENTER(found) device_t *device __attribute__((cleanup(leave), unused)) = enter(found)

/* strict_profiles.c */
const profile_t *profile_named(const char *name);
settings_t settings_of(const profile_t *profile);

/* strict_cache.c. Closing returns the number of entries that the monitor has had dropped, and a
 * look-up that fails adds one if it may. */
bool cache_open(void);
size_t cache_close(void);
bool cache_look_up(const void *base, size_t size);

/* strict_domain.c */
double now(void);
__attribute__((format(printf, 1, 2))) _Noreturn void broken(const char *format, ...);
void *zeroed(size_t size);
device_t *enter(device_t *device);
void leave(device_t **device);
bool by_chance(device_t *device, size_t percent);
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                void *context);

/* strict_memory.c */
extern struct fi_ops_mr region_calls;
region_t *local_region(device_t *device, void *descriptor, struct iovec piece, uint64_t access);
char *remote_memory(device_t *device, const packet_t *packet, size_t size, uint64_t access);

/* strict_endpoint.c */
int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
                  void *context);
void operation_end(device_t *device, operation_t *operation);

/* strict_queue.c */
int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
               void *context);
int queue_trywait(struct fid_fabric *fabric, struct fid **queues, int count);
completion_t *complete(device_t *device, struct fi_cq_data_entry entry, operation_t *ended);
completion_t *complete_transmit(device_t *device, operation_t *operation);

/* strict_delivery.c */
void packets_add(packets_t *packets, packet_t *packet);

/* Takes the packet over, unless it returns false for lack of room. */
bool launch(device_t *device, packet_t *packet);
void progress(device_t *device);

/* strict_inbox.c */
void inbox_create(device_t *device);
bool inbox_put(device_t *device, const packet_t *packet);
packet_t *inbox_take(device_t *device);
size_t inbox_count(const device_t *device);

/* The first tells peers that this endpoint is polled, and the second waits until a peer's is. */
void inbox_answer(device_t *device);
bool inbox_await_answer(device_t *device, name_t name);
