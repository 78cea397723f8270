/* Lists, opens and describes the cards, and counts what all processes take of each. */
#include <dlfcn.h>

#include "test/cards/card.h"

static struct ibv_device devices[CARD_LIMIT];
static atomic_bool is_ready_for_fork;

static void start(void)
{
    settings_read();
    fabric_join();
    for (size_t i = 0; i < settings.cards; i++) {
        devices[i].node_type = IBV_NODE_CA;
        devices[i].transport_type = IBV_TRANSPORT_IB;
        snprintf(devices[i].name, sizeof devices[i].name, "%s%zu", profile.device_prefix, i);
        snprintf(devices[i].dev_name, sizeof devices[i].dev_name, "uverbs%zu", i);
    }
}

/* These hand devices to the providers' own libraries, which crash on any but theirs. */
static bool is_stranger(const void *caller)
{
    static const char *const names[] = {"/libfabric.", "/librdmacm.", "/libuct", "_btl_openib."};
    Dl_info found;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (dladdr(caller, &found) && strstr(found.dli_fname, names[i]))
            return true;
    return false;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t count = 0;
    if (!is_stranger(__builtin_return_address(0))) {
        pthread_once(&once, start);
        count = settings.cards;
    }
    struct ibv_device **list = zeroed((CARD_LIMIT + 1) * sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i] = &devices[i];
    if (num_devices)
        *num_devices = (int)count;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(0x0200000000000001 + own_node * CARD_LIMIT + (device - devices));
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    mailbox_t events;
    if (!mailbox_open(&events))
        return NULL;
    context_t *context = zeroed(sizeof *context);
    context->verbs = (struct ibv_context){.device = device,
                                          .ops = {.poll_cq = poll_cq,
                                                  .req_notify_cq = req_notify_cq,
                                                  .post_send = post_send,
                                                  .post_recv = post_recv,
                                                  .post_srq_recv = post_srq_recv},
                                          .cmd_fd = -1,
                                          .async_fd = events.pipe[0],
                                          .num_comp_vectors = 1};
    context->card = device - devices;
    HOLD_FABRIC();
    port_plug(context);
    user_t *user = context->user = block_new(sizeof *user, 0);
    *user = (user_t){.next = context->port->first_user,
                     .port = context->port - fabric->ports,
                     .process = self,
                     .events = events};
    list_read(settings.pkeys, user->pkeys, PKEY_LIMIT);
    context->port->first_user = ref_of(user);
    return &context->verbs;
}

int ibv_close_device(struct ibv_context *context)
{
    context_t *own = (context_t *)context;
    {
        HOLD_FABRIC();
        RULE(!own->children, "a device is closed before its domains, queues and channels");
        ref_t *link = &own->port->first_user;
        while (at(*link) != own->user)
            link = &((user_t *)at(*link))->next;
        *link = own->user->next;
        mailbox_close(&own->user->events);
        block_free(own->user, sizeof *own->user);
    }
    free(own);
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    *device_attr = (struct ibv_device_attr){.fw_ver = "1.0",
                                            .node_guid = ibv_get_device_guid(context->device),
                                            .sys_image_guid = ibv_get_device_guid(context->device),
                                            .max_mr_size = UINT64_MAX,
                                            .page_size_cap = ~(uint64_t)0xfff,
                                            .vendor_id = profile.vendor,
                                            .vendor_part_id = profile.part,
                                            .max_qp = profile.max_qp,
                                            .max_qp_wr = profile.max_qp_wr,
                                            .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN,
                                            .max_sge = profile.max_sge,
                                            .max_sge_rd = profile.max_sge,
                                            .max_cq = profile.max_cq,
                                            .max_cqe = profile.max_cqe,
                                            .max_mr = profile.max_mr,
                                            .max_pd = 65536,
                                            .max_qp_rd_atom = profile.max_rd_atom,
                                            .max_qp_init_rd_atom = profile.max_rd_atom,
                                            .atomic_cap = profile.atomics,
                                            .max_ah = profile.max_ah,
                                            .max_srq = profile.max_srq,
                                            .max_srq_wr = profile.max_srq_wr,
                                            .max_srq_sge = profile.max_srq ? profile.max_sge : 0,
                                            .max_pkeys = profile.pkey_table_size,
                                            .phys_port_cnt = 1};
    return 0;
}

/* The kernel takes back what a process held when it died. */
static void reclaim_from_the_dead(port_t *port, resource_t kind)
{
    for (ref_t ref = port->first_user; ref; ref = ((user_t *)at(ref))->next) {
        user_t *user = at(ref);
        if (user->used[kind] && !is_alive(user->process)) {
            port->used[kind] -= user->used[kind];
            user->used[kind] = 0;
        }
    }
}

bool resource_take(context_t *context, resource_t kind, size_t limit)
{
    port_t *port = context->port;
    if (port->used[kind] >= limit)
        reclaim_from_the_dead(port, kind);
    if (port->used[kind] >= limit)
        return false;
    port->used[kind]++;
    context->user->used[kind]++;
    return true;
}

void resource_return(context_t *context, resource_t kind)
{
    context->user->used[kind]--;
    context->port->used[kind]--;
}

/* It answers like a kernel before 5.12, on which the order of the calls matters. */
int ibv_fork_init(void)
{
    if (!is_ready_for_fork && tally.registrations)
        return EINVAL;
    is_ready_for_fork = true;
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return is_ready_for_fork ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}
