/* A stand-in for libibverbs that has the limits of real cards, and aborts when one of their rules
 * is broken. It is preloaded, hides all other devices, and joins the processes that name the same
 * file in CARD_fabric. The sender does all the work, so that a target need never make a call. */
#pragma once

#pragma GCC visibility push(default)
#include <infiniband/verbs.h>
#pragma GCC visibility pop
#include <errno.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/uio.h>
#include <unistd.h>

/* Each is read from CARD_<name> in the environment, or has the value given here. */
// clang-format off
#define NUMBERS(X) \
    X(cards, 1) \
    X(flat, 0)              /* on RoCE all planes share one subnet */ \
    X(arp_across_planes, 1) /* 0: an address on another plane times out, with no router */ \
    X(arp_failures_ah, 0)   /* so many calls of ibv_create_ah time out first */ \
    X(arp_failures_rtr, 0)  /* and so many changes to RTR */ \
    X(max_registered, SIZE_MAX) /* bytes of one process, in whole pages */ \
    X(seed, 1) \
    X(lost_percent, 0)      /* of datagrams, like the next two */ \
    X(duplicated_percent, 0) \
    X(reordered_percent, 0) \
    X(ud_completion_us, 0)  /* from a datagram's leaving to its completion */ \
    X(latency_us, 0)        /* from the posting of any request until the card reads it */ \
    X(retry_ms, 200)        /* for which an unanswered request is repeated */ \
    X(change_after, 0)      /* so many requests of this process; then `change` happens */ \
    X(change_card, 0)
#define TEXTS(X) \
    X(fabric, "") \
    X(profile, "mlx5-ib") \
    X(node, "")             /* empty for the host's name; digits at its end give its number */ \
    X(planes, "")           /* of the cards, as in 0,1,0,1; 0 for those not listed */ \
    X(pkeys, "0xffff")      /* the table of each port, as in 0x7fff,0x8001 */ \
    X(change, "")           /* gid, lid, pkey, down or up */ \
    X(later_pkeys, "0xffff")
/* The profile gives these, unless the environment does. Counts are per card and node. */
#define LIMITS(X) \
    X(max_qp) X(max_qp_wr) X(max_sge) X(max_inline) X(max_cq) X(max_cqe) X(max_mr) X(max_ah) \
    X(max_srq) X(max_srq_wr) X(max_rd_atom) X(max_msg_sz) X(mtu) X(atomics) X(has_ud)

/* Printed in one line when a process exits. Those named peak_ are maxima. */
#define TALLIES(X) \
    X(rc_sends) X(ud_sends) X(udp_sends) X(reads) X(writes) X(writes_with_imm) X(atomics) \
    X(post_send_calls) X(signalled) X(inline_sends) X(gathered_inline_sends) \
    X(post_recv_calls) X(receives_posted) \
    X(lost) X(duplicated) X(reordered) \
    X(unreachable) /* datagrams that found no port or queue pair, or had the wrong Q_Key */ \
    X(unreceived)  /* those that found no receive */ \
    X(pkey_mismatches) X(retransmissions) X(retries_exceeded) X(remote_errors) X(flushed) \
    X(discarded_completions) /* that were unpolled when their queue pair was destroyed */ \
    X(rc_qps) X(destroyed_rc_qps) X(peak_rc_qps) X(peak_card_qps) X(failed_qps) X(srqs) \
    X(ahs) X(peak_ahs) X(failed_ahs) X(arp_timeouts) \
    X(registrations) X(failed_registrations) X(relaxed_registrations) X(peak_registered) \
    X(changes)
// clang-format on

enum {
    CARD_LIMIT = 8,
    NODE_LIMIT = 128,
    QP_LIMIT = 32768, /* on one card, whatever max_qp says */
    REGION_LIMIT = 1 << 18,
    PKEY_LIMIT = 16,
    SGE_LIMIT = 30,
    INLINE_LIMIT = 1024,
    MTU_LIMIT = 4096,
    LONGEST_HOLD = 2000, /* microseconds for which a datagram waits to be overtaken */
    FIRST_QP_NUMBER = 0x48,
    SEQUENCE_MASK = 0xffffff,
};

#define NUMBER_MEMBER(name, preset) size_t name;
#define TEXT_MEMBER(name, preset) const char *name;
#define SIZE_MEMBER(name) size_t name;

typedef struct profile {
    const char *name, *device_prefix;
    uint32_t vendor, part;
    bool is_infiniband, has_roce_1;
    bool refuses_max_srq_wr; /* though it reports that size */
    int gid_table_size, pkey_table_size;
    LIMITS(SIZE_MEMBER)
} profile_t;

typedef struct settings {
    NUMBERS(NUMBER_MEMBER)
    TEXTS(TEXT_MEMBER)
} settings_t;

typedef struct tallies {
    TALLIES(SIZE_MEMBER)
    size_t bytes[CARD_LIMIT], registered_bytes[CARD_LIMIT];
} tallies_t;

/* What follows lies in the shared file, where a ref_t stands for a pointer and 0 for null. */
typedef uint32_t ref_t;
typedef enum { QPS, CQS, SRQS, MRS, AHS, RESOURCE_COUNT } resource_t;

typedef struct process {
    pid_t pid;
    uint32_t serial;
} process_t;

typedef struct port {
    bool is_present, is_infiniband, is_down;
    uint8_t plane, subnet;
    uint16_t lid, host; /* The subnet and the host make up the IPv4 address. */
    size_t used[RESOURCE_COUNT];
    ref_t first_user, queue_pairs[QP_LIMIT];
} port_t;

/* Events for one process, behind a descriptor that is readable while there are any. */
typedef struct mailbox {
    process_t owner;
    int pipe[2];
    ref_t first, last;
} mailbox_t;

/* What others see of an open device. */
typedef struct user {
    ref_t next;
    uint32_t port;
    process_t process;
    mailbox_t events;
    size_t used[RESOURCE_COUNT];
    uint16_t pkeys[PKEY_LIMIT];
} user_t;

typedef struct region {
    uint32_t key, uses, domain, access, next_free; /* The key of a free one is 0. */
    uint64_t base, iova, size;
} region_t;

typedef struct completion {
    struct ibv_wc wc;
    struct queue_pair *owner; /* in the memory of the process that polls */
    uint64_t number;          /* of the request in its send queue, or 0 for a receive */
} completion_t;

typedef struct completions {
    _Atomic uint64_t added, taken;
    uint32_t size;
    enum { UNARMED, ARMED, ARMED_FOR_SOLICITED } arming;
    ref_t mailbox;
    struct ibv_cq *handle;
    completion_t ring[];
} completions_t;

typedef struct receive {
    uint64_t id;
    int count;
    struct ibv_sge pieces[];
} receive_t;

typedef struct receives {
    uint64_t posted, consumed, polled;
    uint32_t size, max_sge, domain;
    uint64_t ring[];
} receives_t;

/* What others see of a queue pair. */
typedef struct endpoint {
    struct queue_pair *handle;
    enum ibv_qp_type type;
    uint32_t number, domain;
    ref_t user, receives, arrivals;
    bool shares_receives;
    struct ibv_qp_attr attr;
} endpoint_t;

typedef struct atomic_word {
    uint64_t address;
    uint32_t process, port, key;
} atomic_word_t;

typedef struct fabric {
    pthread_mutex_t lock;
    bool is_ready;
    uint32_t serials, region_count, free_region;
    ref_t unused, free_blocks[32];
    char nodes[NODE_LIMIT][72];
    atomic_word_t words[1024];
    region_t regions[REGION_LIMIT];
    port_t ports[NODE_LIMIT * CARD_LIMIT];
} fabric_t;

/* What follows lies in the memory of one process. */
typedef struct context {
    struct ibv_context verbs;
    user_t *user;
    port_t *port;
    size_t card, children;
} context_t;

typedef struct domain {
    struct ibv_pd verbs;
    size_t children;
} domain_t;

typedef struct completion_queue {
    struct ibv_cq verbs;
    completions_t *shared;
    size_t users, unacknowledged;
} completion_queue_t;

typedef struct shared_queue {
    struct ibv_srq verbs;
    receives_t *shared;
    size_t users;
} shared_queue_t;

typedef struct address_handle {
    struct ibv_ah verbs;
    struct ibv_ah_attr route;
    size_t users;
} address_handle_t;

/* From its posting until the card has finished with it. */
typedef struct request {
    STAILQ_ENTRY(request) link;
    struct ibv_send_wr wr;
    uint64_t number;
    size_t size;
    int64_t due, deadline;
    struct ibv_sge pieces[SGE_LIMIT];
    char inline_data[INLINE_LIMIT];
} request_t;

typedef struct queue_pair {
    struct ibv_qp verbs;
    endpoint_t *shared;
    struct ibv_qp_init_attr shape;
    uint64_t posted, reclaimed;
    size_t unacknowledged;
    STAILQ_HEAD(, request) requests;
    request_t *unsent; /* the first datagram among them that has not left */
    LIST_ENTRY(queue_pair) waiting_link;
    bool is_waiting;
} queue_pair_t;

/* Pieces of the memory of some process. */
typedef struct span {
    struct iovec pieces[SGE_LIMIT];
    size_t count, size;
} span_t;

#define EXPORT __attribute__((visibility("default")))
#define RULE(condition, ...) ((condition) ? (void)0 : broken(__VA_ARGS__))
#define CONTEXT_OF(object) ((context_t *)(object)->context)
#define NEVER INT64_MAX

/* Holds the fabric until the block ends. Nothing is freed meanwhile, since Open MPI's hooks on
 * memory take locks of their own. */
#define HOLD_FABRIC() int held __attribute__((cleanup(fabric_unlock), unused)) = fabric_lock()

static inline void *refuse(int error)
{
    errno = error;
    return NULL;
}

static inline void raise_peak(size_t *peak, size_t value)
{
    *peak = value > *peak ? value : *peak;
}

/* profiles.c */
const profile_t *profile_named(const char *name);

/* settings.c */
extern settings_t settings;
extern profile_t profile;
void settings_read(void);
void list_read(const char *text, uint16_t *values, size_t limit);
bool by_chance(size_t percent);

/* report.c */
extern tallies_t tally;
__attribute__((format(printf, 1, 2))) _Noreturn void broken(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void give_up(const char *format, ...);
void *zeroed(size_t size);
void tallies_print(void);

/* fabric.c */
extern fabric_t *fabric;
extern process_t self;
extern size_t own_node;
void fabric_join(void);
int fabric_lock(void);
void fabric_unlock(const int *held);
void *at(ref_t ref);
ref_t ref_of(const void *block);
void *block_new(size_t size, size_t cleared);
void block_free(void *block, size_t size);
bool is_alive(process_t process);

/* device.c */
bool resource_take(context_t *context, resource_t kind, size_t limit);
void resource_return(context_t *context, resource_t kind);

/* port.c */
void port_plug(context_t *context);
bool gid_at(const port_t *port, size_t index, struct ibv_gid_entry *entry);
void port_change(const char *what, size_t card);

/* routes.c */
int route_resolve(const context_t *context, const struct ibv_ah_attr *route, size_t *failures);
port_t *route_follow(const port_t *from, const struct ibv_ah_attr *route);
port_t *port_with_address(struct in_addr address);
bool ports_meet(const port_t *from, const port_t *to);
port_t *port_of(const endpoint_t *endpoint);
endpoint_t *endpoint_at(const port_t *port, uint32_t number, enum ibv_qp_type type);
uint16_t pkey_of(const endpoint_t *endpoint);
bool partition_admits(const endpoint_t *target, uint16_t pkey);

/* memory.c */
region_t *region_with(uint32_t key);
void *region_find(uint32_t domain, struct ibv_sge piece, unsigned access);
span_t span_of(uint32_t domain, const struct ibv_sge *pieces, int count, unsigned access);
span_t span_at(void *base, size_t size);
bool span_write(const endpoint_t *target, const span_t *local, const span_t *remote);
bool span_read(const endpoint_t *target, const span_t *local, const span_t *remote);
void span_gather(const span_t *span, char *bytes);
void span_scatter(const span_t *span, const char *bytes);

/* events.c */
bool mailbox_open(mailbox_t *mailbox);
void mailbox_close(mailbox_t *mailbox);
mailbox_t *mailbox_of(struct ibv_comp_channel *channel);
void mailbox_put(mailbox_t *mailbox, struct ibv_async_event event);
void mailbox_strike(mailbox_t *mailbox, const void *element);
void event_raise(const endpoint_t *endpoint, enum ibv_event_type type);

/* completions.c */
void complete(completions_t *queue, completion_t completion, bool is_solicited);
void completions_discard(struct ibv_cq *cq, const queue_pair_t *owner);
int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *found);
int req_notify_cq(struct ibv_cq *cq, int solicited_only);

/* receives.c */
receives_t *receives_new(const struct ibv_pd *pd, uint32_t size, uint32_t max_sge);
void receives_free(receives_t *queue);
void receives_flush(endpoint_t *endpoint);
bool receive_is_posted(const endpoint_t *target);
bool receive_fill(endpoint_t *target, const span_t *data, struct ibv_wc wc, bool is_solicited);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused);

/* queue_pairs.c */
void endpoint_fail(endpoint_t *endpoint);

/* sends.c */
span_t request_span(const queue_pair_t *pair, request_t *request);
void sends_drop(queue_pair_t *pair);
void sends_advance(queue_pair_t *pair);
void sends_tend(void);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);

/* connected.c */
enum ibv_wc_status connected_perform(queue_pair_t *pair, request_t *request);

/* datagrams.c */
void datagram_send(queue_pair_t *pair, request_t *request);
void datagrams_tend(void);

/* sockets.c */
void sockets_tend(void);

/* timer.c */
int64_t microseconds(void);
void timer_wake_at(int64_t time);
void timer_stop(void);
