/* Tells of peers that are lost or cannot be reached. */
#include "btl/tcp/tcp.h"
#include "util/clock.h"
#include "util/memory.h"

/* If the peer has crashed, the launcher is to hear of that first, and to name it as the cause. */
enum { HEAD_START = 250000000 }; /* nanoseconds */

static void add_failure(tern_tcp_failure_t failure, const char *details)
{
    tern_tcp_failure_t *copy = tern_malloc(sizeof failure + strlen(details) + 1);
    *copy = failure;
    copy->time = tern_now();
    memcpy(copy->details, details, strlen(details) + 1);
    tern_tcp_hand_over(&tern_tcp.failures, &copy->link);
    tern_tcp.has_failures = true;
    tern_tcp_wake_application();
}

void tern_tcp_fail_to_connect(tern_tcp_endpoint_t *endpoint, bool was_refused, const char *details)
{
    add_failure((tern_tcp_failure_t){.endpoint = endpoint,
                                     .kind = !was_refused              ? TERN_TCP_UNREACHABLE
                                             : endpoint->was_connected ? TERN_TCP_REFUSED_NOW
                                                                       : TERN_TCP_REFUSED},
                details);
}

void tern_tcp_fail(const tern_tcp_connection_t *connection, const char *cause)
{
    char details[320];
    snprintf(details, sizeof details, "  From:  %s\n  To:    %s\n  Error: %s\n",
             tern_tcp_address_text(&connection->local).text,
             tern_tcp_address_text(&connection->remote).text, cause);
    add_failure((tern_tcp_failure_t){.endpoint = connection->endpoint, .kind = TERN_TCP_LOST},
                details);
}

static _Noreturn void report(const tern_tcp_failure_t *failure)
{
    nanosleep(&(struct timespec){.tv_nsec = HEAD_START}, NULL);
    const opal_proc_t *self = tern_host_self();
    opal_process_name_t name = tern_host_name_of(failure->endpoint->name);
    const opal_proc_t *peer = opal_proc_for_name(name);
    tern_fatal(failure->kind == TERN_TCP_LOST ? "tcp-lost" : "tcp-unreachable",
               tern_host_rank(self), tern_host_name(self), (int)name.vpid,
               name.jobid == self->proc_name.jobid ? "" : " of another job",
               peer ? tern_host_name(peer) : "an unknown host", failure->details);
}

typedef enum { HARMLESS, UNDECIDED, FATAL } weight_t;

/* A peer that has finalized has closed its port, and needs nothing more. One of this job does so
 * only after a fence, which this rank then soon passes too. One of another job may leave at any
 * time, but hardly before it has heard from this rank at all. */
static weight_t weight_of(const tern_tcp_failure_t *failure)
{
    if (failure->endpoint->has_left)
        return HARMLESS;
    if (!tern_host_is_finalizing() && !tern_tcp.is_finalizing)
        return FATAL;
    if (tern_host_name_of(failure->endpoint->name).jobid != tern_host_self()->proc_name.jobid)
        return failure->kind == TERN_TCP_REFUSED_NOW ? HARMLESS : FATAL;
    if (tern_tcp.is_finalizing)
        return HARMLESS;
    bool is_refusal = failure->kind == TERN_TCP_REFUSED || failure->kind == TERN_TCP_REFUSED_NOW;
    bool is_recent = tern_now() - failure->time < (int64_t)tern_tcp_settings.timeout * TERN_SECOND;
    return is_refusal && is_recent ? UNDECIDED : FATAL;
}

void tern_tcp_report_failures(void)
{
    tern_tcp.has_failures = false;
    tern_fifo_t failures = tern_tcp_take_over(&tern_tcp.failures);
    for (tern_tcp_failure_t *failure; (failure = tern_fifo_pop(&failures));) {
        weight_t weight = weight_of(failure);
        if (weight == FATAL)
            report(failure);
        if (weight == HARMLESS) {
            free(failure);
            continue;
        }
        tern_tcp_hand_over(&tern_tcp.failures, &failure->link);
        tern_tcp.has_failures = true;
    }
}
