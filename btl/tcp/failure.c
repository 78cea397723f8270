/* Tells of peers that are lost or cannot be reached. */
#include "btl/tcp/tcp.h"
#include "util/memory.h"

/* If the peer has crashed, the launcher is to hear of that first, and to name it as the cause. */
enum { HEAD_START = 250000000 }; /* nanoseconds */

static void add_failure(tern_tcp_failure_t failure, const char *details)
{
    tern_tcp_failure_t *copy = tern_malloc(sizeof failure + strlen(details) + 1);
    *copy = failure;
    memcpy(copy->details, details, strlen(details) + 1);
    tern_tcp_hand_over(&tern_tcp.failures, &copy->link);
    tern_tcp.has_failures = true;
    tern_tcp_wake_application();
}

void tern_tcp_fail_to_connect(tern_tcp_endpoint_t *endpoint, bool was_refused, const char *details)
{
    add_failure((tern_tcp_failure_t){.endpoint = endpoint, .was_refused = was_refused}, details);
}

void tern_tcp_fail(const tern_tcp_connection_t *connection, const char *cause)
{
    char details[320];
    snprintf(details, sizeof details, "  From:  %s\n  To:    %s\n  Error: %s\n",
             tern_tcp_address_text(&connection->local).text,
             tern_tcp_address_text(&connection->remote).text, cause);
    add_failure((tern_tcp_failure_t){.endpoint = connection->endpoint, .was_connected = true},
                details);
}

static _Noreturn void report(const tern_tcp_failure_t *failure)
{
    nanosleep(&(struct timespec){.tv_nsec = HEAD_START}, NULL);
    const opal_proc_t *self = tern_host_self();
    opal_process_name_t name = tern_host_name_of(failure->endpoint->name);
    const opal_proc_t *peer = opal_proc_for_name(name);
    tern_fatal(failure->was_connected ? "tcp-lost" : "tcp-unreachable", tern_host_rank(self),
               tern_host_name(self), (int)name.vpid,
               name.jobid == self->proc_name.jobid ? "" : " of another job",
               peer ? tern_host_name(peer) : "an unknown host", failure->details);
}

/* A peer that has finalized has closed its port, and needs nothing more. */
static bool matters(const tern_tcp_failure_t *failure)
{
    return !tern_tcp.is_finalizing && !failure->endpoint->has_left &&
           !(failure->was_refused && tern_host_is_finalizing());
}

void tern_tcp_report_failures(void)
{
    tern_tcp.has_failures = false;
    tern_fifo_t failures = tern_tcp_take_over(&tern_tcp.failures);
    for (tern_tcp_failure_t *failure; (failure = tern_fifo_pop(&failures)); free(failure))
        if (matters(failure))
            report(failure);
}
