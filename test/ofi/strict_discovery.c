/* The calls with which the stand-in offers and opens its providers, in place of libfabric's. */
#include <dlfcn.h>

#include "test/ofi/strict.h"

settings_t strict;

static const char *text_in(const char *variable, const char *preset)
{
    return getenv(variable) ? getenv(variable) : preset;
}

/* A launcher inherits the stand-in too, and should not have to load libfabric for it. */
static struct fi_info *new_info(void)
{
    return ((__typeof__(fi_dupinfo) *)dlsym(RTLD_DEFAULT, "fi_dupinfo"))(NULL);
}

/* All copies of an offer share it. */
static int nic_control(struct fid *fid, int command, void *copy)
{
    if (command != FI_DUP)
        return -FI_ENOSYS;
    *(struct fid **)copy = fid;
    return 0;
}

static int nic_close(struct fid *fid)
{
    (void)fid;
    return 0;
}

static struct fid_nic *nic_with(const char *driver)
{
    static struct fi_ops calls = {.size = sizeof calls, .close = nic_close, .control = nic_control};
    struct fid_nic *nic = zeroed(sizeof *nic);
    nic->fid = (struct fid){FI_CLASS_NIC, NULL, &calls};
    nic->device_attr = zeroed(sizeof *nic->device_attr);
    nic->device_attr->driver = (char *)driver;
    return nic;
}

static struct fi_info *describe(const profile_t *profile, const settings_t *is, const char *device)
{
    struct fi_info *info = new_info();
    info->mode = info->tx_attr->mode = info->rx_attr->mode = (is->context == 1 ? FI_CONTEXT : 0) |
                                                             (is->context == 2 ? FI_CONTEXT2 : 0) |
                                                             (is->rx_cq_data ? FI_RX_CQ_DATA : 0);
    info->tx_attr->size = info->rx_attr->size = is->queue_size;
    info->tx_attr->iov_limit = is->iov_limit;
    info->tx_attr->rma_iov_limit = info->rx_attr->iov_limit = 1;
    info->tx_attr->inject_size = is->inject_size;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = is->max_msg_size;
    info->domain_attr->name = strdup(device);
    info->domain_attr->threading = FI_THREAD_DOMAIN;
    info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    info->domain_attr->av_type = is->av_type;
    info->domain_attr->mr_mode =
        (is->mr_local ? FI_MR_LOCAL : 0) | (is->mr_virt_addr ? FI_MR_VIRT_ADDR : 0) |
        (is->mr_prov_key ? FI_MR_PROV_KEY : 0) | (is->mr_endpoint ? FI_MR_ENDPOINT : 0);
    info->domain_attr->mr_key_size = is->key_size;
    info->domain_attr->cq_data_size = is->cq_data_size;
    info->fabric_attr->name = strdup(profile->name);
    info->fabric_attr->prov_name = strdup(profile->provider);
    /* psm3 knows no driver for a domain that stands for several devices. */
    const char *driver = text_in("STRICT_driver", profile->driver);
    if (driver)
        info->nic = nic_with(strstr(device, "autoselect") ? NULL : driver);
    return info;
}

/* Returns the new end of the list. */
static struct fi_info **offer(const profile_t *profile, uint32_t version,
                              const struct fi_info *hints, struct fi_info **end)
{
    settings_t is = settings_of(profile);
    uint64_t caps = hints ? hints->caps : FI_MSG;
    if (caps & FI_TAGGED || (caps & FI_MULTI_RECV && !is.multi_recv))
        return end;
    char *devices = strdup(text_in("STRICT_devices", profile->devices));
    for (char *rest = devices, *device; (device = strsep(&rest, ","));) {
        struct fi_info *info = *end = describe(profile, &is, device);
        end = &info->next;
        info->caps = info->tx_attr->caps = info->rx_attr->caps = caps;
        info->fabric_attr->api_version = version;
        RULE(!hints || !(info->mode & ~hints->mode), "the hints lack a mode that is needed");
        RULE(!hints || !(info->domain_attr->mr_mode & ~hints->domain_attr->mr_mode),
             "the hints lack an mr_mode that is needed");
    }
    free(devices);
    return end;
}

EXPORTED uint32_t fi_version(void)
{
    return settings_of(profile_named("strict")).version;
}

EXPORTED int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                        const struct fi_info *hints, struct fi_info **info)
{
    (void)node, (void)service, (void)flags;
    *info = NULL;
    if (version > fi_version())
        return -FI_ENOSYS;
    char *names = strdup(text_in("STRICT_profile", "strict"));
    struct fi_info **end = info;
    for (char *rest = names, *name; (name = strsep(&rest, ","));)
        end = offer(profile_named(name), version, hints, end);
    free(names);
    return *info ? 0 : -FI_ENODATA;
}

static int fabric_close(struct fid *fid)
{
    free(fid);
    return 0;
}

EXPORTED int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    static struct fi_ops base = {.size = sizeof base, .close = fabric_close};
    static struct fi_ops_fabric calls = {
        .size = sizeof calls, .domain = domain_open, .trywait = queue_trywait};
    if (strcmp(attr->name, text_in("STRICT_failing", "")) == 0)
        return -FI_EIO;
    strict = settings_of(profile_named(attr->name));
    *fabric = zeroed(sizeof **fabric);
    **fabric = (struct fid_fabric){.fid = {FI_CLASS_FABRIC, context, &base}, .ops = &calls};
    return 0;
}
