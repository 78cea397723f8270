/* Faults of libfabric's providers that btl/ofi avoids, shown with neither tern nor MPI.
 *
 * provider_faults CASE plain|avoiding: makes the calls as the manual allows them, or as btl/ofi
 * does, on the provider in $FI_PROVIDER. It prints "sound", or "fault: " and what it saw. */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MUST(call) must(call, #call)

typedef struct port {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    fi_addr_t peer;
} port_t;

static port_t sender, receiver;

static void must(ssize_t result, const char *call)
{
    if (result >= 0)
        return;
    fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-result));
    exit(1);
}

/* Up to, and without, fi_enable. */
static void open_port(port_t *port, uint64_t capabilities)
{
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_MSG | capabilities;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &port->info));
    fi_freeinfo(hints);
    MUST(fi_fabric(port->info->fabric_attr, &port->fabric, NULL));
    MUST(fi_domain(port->fabric, port->info, &port->domain, NULL));
    struct fi_av_attr addresses = {.type = FI_AV_TABLE};
    MUST(fi_av_open(port->domain, &addresses, &port->addresses, NULL));
    struct fi_cq_attr completions = {.format = FI_CQ_FORMAT_DATA};
    MUST(fi_cq_open(port->domain, &completions, &port->completions, NULL));
    MUST(fi_endpoint(port->domain, port->info, &port->endpoint, NULL));
    MUST(fi_ep_bind(port->endpoint, &port->addresses->fid, 0));
    MUST(fi_ep_bind(port->endpoint, &port->completions->fid, FI_TRANSMIT | FI_RECV));
}

static void introduce(port_t *port, const port_t *peer)
{
    char name[256];
    MUST(fi_getname(&peer->endpoint->fid, name, &(size_t){sizeof name}));
    MUST(fi_av_insert(port->addresses, name, 1, &port->peer, 0, NULL));
}

static void keep_room(size_t least)
{
    MUST(fi_setopt(&receiver.endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
                   sizeof least));
}

/* With multi-receive buffers, unless `least_room` is zero. */
static void open_pair(size_t least_room)
{
    uint64_t capabilities = least_room ? FI_MULTI_RECV : 0;
    open_port(&sender, capabilities);
    open_port(&receiver, capabilities);
    MUST(fi_enable(sender.endpoint));
    /* libfabric 1 wants it after fi_enable, and libfabric 2 before. */
    bool is_early = FI_MAJOR(fi_version()) >= 2;
    if (least_room && is_early)
        keep_room(least_room);
    MUST(fi_enable(receiver.endpoint));
    if (least_room && !is_early)
        keep_room(least_room);
    introduce(&sender, &receiver);
    introduce(&receiver, &sender);
}

static void progress(void)
{
    fi_cq_read(sender.completions, NULL, 0);
    fi_cq_read(receiver.completions, NULL, 0);
}

static bool await(const port_t *port, struct fi_cq_data_entry *entry)
{
    for (time_t end = time(NULL) + 5; time(NULL) < end; progress()) {
        ssize_t count = fi_cq_read(port->completions, entry, 1);
        if (count != -FI_EAGAIN)
            MUST(count);
        if (count == 1)
            return true;
    }
    return false;
}

static void send_bytes(void *data, size_t size, uint64_t flags)
{
    struct fi_msg message = {.msg_iov = &(struct iovec){data, size},
                             .iov_count = 1,
                             .addr = sender.peer,
                             .context = data};
    ssize_t result;
    while ((result = fi_sendmsg(sender.endpoint, &message, flags)) == -FI_EAGAIN)
        progress();
    MUST(result);
}

static void on_crash(int number)
{
    (void)number;
    static const char verdict[] = "fault: a crash\n";
    _exit(write(STDOUT_FILENO, verdict, sizeof verdict - 1) < 0);
}

static const char *option_before_enable(bool avoiding)
{
    open_port(&receiver, FI_MULTI_RECV);
    if (avoiding)
        MUST(fi_enable(receiver.endpoint));
    signal(SIGSEGV, on_crash);
    keep_room(8192);
    return NULL;
}

static const char *injected_completion(bool avoiding)
{
    static char sent[8], received[8];
    open_pair(0);
    MUST(fi_recv(receiver.endpoint, received, sizeof received, NULL, FI_ADDR_UNSPEC, received));
    send_bytes(sent, sizeof sent, FI_COMPLETION | (avoiding ? 0 : FI_INJECT));
    struct fi_cq_data_entry entry;
    MUST(await(&receiver, &entry) ? 0 : -FI_ETIMEDOUT);
    if (!await(&sender, &entry))
        return "no completion";
    return entry.op_context == sent ? NULL : "a completion without its context";
}

/* A long packet and then a short one use up a multi-receive buffer. */
static const char *early_release(bool avoiding)
{
    enum { LONG = 1 << 20, SHORT = 8, LEAST_ROOM = 64 };
    static char sent[LONG], received[LONG + LEAST_ROOM];
    open_pair(LEAST_ROOM - 1);
    struct fi_msg buffer = {.msg_iov = &(struct iovec){received, sizeof received},
                            .iov_count = 1,
                            .addr = FI_ADDR_UNSPEC,
                            .context = received};
    MUST(fi_recvmsg(receiver.endpoint, &buffer, FI_MULTI_RECV | FI_COMPLETION));
    send_bytes(sent, LONG, FI_COMPLETION);
    send_bytes(sent, SHORT, FI_COMPLETION);
    size_t arrived = 0;
    for (bool released = false; !released || (avoiding && arrived < LONG + SHORT);) {
        struct fi_cq_data_entry entry;
        MUST(await(&receiver, &entry) ? 0 : -FI_ETIMEDOUT);
        arrived += entry.len;
        released |= (entry.flags & FI_MULTI_RECV) != 0;
    }
    return arrived == LONG + SHORT ? NULL : "a buffer released while a packet is still arriving";
}

/* The receiver polls with no receive posted, until the sender can send no more. */
static const char *no_room_to_receive(bool avoiding)
{
    static char sent[8], received[4096];
    open_pair(sizeof sent);
    for (int tries = 0; tries < 10000; tries++, progress())
        fi_inject(sender.endpoint, sent, sizeof sent, sender.peer);
    struct fi_msg buffer = {.msg_iov = &(struct iovec){received, sizeof received},
                            .iov_count = 1,
                            .addr = FI_ADDR_UNSPEC};
    ssize_t result =
        fi_recvmsg(receiver.endpoint, &buffer, FI_COMPLETION | (avoiding ? 0 : FI_MULTI_RECV));
    if (result == -FI_ENOMEM)
        return "no room for the receive that would make room";
    MUST(result);
    return await(&receiver, &(struct fi_cq_data_entry){0}) ? NULL : "no completion";
}

/* Not by fi_close, in which libfabric 2.1's shm crashes if packets still wait for a receive. */
static void remove_file_of(const port_t *port)
{
    static const char scheme[] = "fi_shm://";
    char name[256] = "";
    if (port->endpoint && !fi_getname(&port->endpoint->fid, name, &(size_t){sizeof name}) &&
        !strncmp(name, scheme, strlen(scheme)))
        shm_unlink(name + strlen(scheme));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        const char *(*run)(bool avoiding);
    } cases[] = {{"option_before_enable", option_before_enable},
                 {"injected_completion", injected_completion},
                 {"early_release", early_release},
                 {"no_room_to_receive", no_room_to_receive}};
    for (size_t i = 0; argc == 3 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) != 0)
            continue;
        const char *fault = cases[i].run(strcmp(argv[2], "avoiding") == 0);
        printf("%s%s\n", fault ? "fault: " : "sound", fault ? fault : "");
        remove_file_of(&sender);
        remove_file_of(&receiver);
        return 0;
    }
    fputs("usage: provider_faults CASE plain|avoiding\n", stderr);
    return 2;
}
