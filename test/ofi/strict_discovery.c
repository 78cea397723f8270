/* The two calls that the stand-in takes over from libfabric. */
#include "test/ofi/strict.h"

#define EXPORTED __attribute__((visibility("default")))

settings_t strict;

static size_t setting(const char *variable, size_t preset)
{
    const char *value = getenv(variable);
    return value ? strtoul(value, NULL, 0) : preset;
}

__attribute__((constructor)) static void read_settings(void)
{
#define READ_SETTING(name, preset) strict.name = setting("STRICT_" #name, preset);
    SETTINGS(READ_SETTING)
}

static struct fi_info *describe(const char *device, uint64_t caps)
{
    struct fi_info *info = fi_allocinfo();
    info->caps = info->tx_attr->caps = info->rx_attr->caps = caps;
    info->mode = info->tx_attr->mode = info->rx_attr->mode =
        (strict.context == 1 ? FI_CONTEXT : 0) | (strict.context == 2 ? FI_CONTEXT2 : 0) |
        (strict.rx_cq_data ? FI_RX_CQ_DATA : 0);
    info->tx_attr->size = info->rx_attr->size = strict.queue_size;
    info->tx_attr->iov_limit = IOV_LIMIT;
    info->tx_attr->rma_iov_limit = info->rx_attr->iov_limit = 1;
    info->tx_attr->inject_size = strict.inject_size;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = strict.max_msg_size;
    info->domain_attr->name = strdup(device);
    info->domain_attr->threading = FI_THREAD_DOMAIN;
    info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    info->domain_attr->mr_mode =
        (strict.mr_local ? FI_MR_LOCAL : 0) | (strict.mr_virt_addr ? FI_MR_VIRT_ADDR : 0) |
        (strict.mr_prov_key ? FI_MR_PROV_KEY : 0) | (strict.mr_endpoint ? FI_MR_ENDPOINT : 0);
    info->domain_attr->mr_key_size = strict.key_size;
    info->domain_attr->cq_data_size = strict.cq_data_size;
    info->fabric_attr->name = strdup("strict");
    info->fabric_attr->prov_name = strdup(strict.efa ? "efa" : "strict");
    return info;
}

EXPORTED int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                        const struct fi_info *hints, struct fi_info **info)
{
    (void)version, (void)node, (void)service, (void)flags;
    uint64_t caps = hints ? hints->caps : FI_MSG;
    *info = NULL;
    if (caps & FI_MULTI_RECV && !strict.multi_recv)
        return -FI_ENODATA;
    *info = describe("strict0", caps);
    RULE(!hints || !((*info)->mode & ~hints->mode), "the hints lack a mode that is needed");
    RULE(!hints || !((*info)->domain_attr->mr_mode & ~hints->domain_attr->mr_mode),
         "the hints lack an mr_mode that is needed");
    if (strict.efa)
        (*info)->next = describe("strict1", caps);
    return 0;
}

static int fabric_close(struct fid *fid)
{
    free(fid);
    return 0;
}

EXPORTED int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    (void)attr;
    static struct fi_ops base = {.size = sizeof base, .close = fabric_close};
    static struct fi_ops_fabric calls = {.size = sizeof calls, .domain = domain_open};
    *fabric = zeroed(sizeof **fabric);
    **fabric = (struct fid_fabric){.fid = {FI_CLASS_FABRIC, context, &base}, .ops = &calls};
    return 0;
}
