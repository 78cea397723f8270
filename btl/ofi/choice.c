/* Which provider, and which of its devices. */
#include <strings.h>

#include "btl/ofi/ofi.h"
#include "common/help.h"
#include "common/topology.h"
#include "util/info.h"

/* The better come later. */
typedef enum { OUT, ANY_DEVICE, LAST_RESORT, ORDINARY, HARDWARE } merit_t;

/* Asked for less than 1.18, efa leaves the reads and writes of some cards to the peer's polling. */
static uint32_t api_version(void)
{
    return tern_libfabric.version() >= FI_VERSION(1, 18) ? FI_VERSION(1, 18) : FI_VERSION(1, 17);
}

static struct fi_info *providers_with(uint64_t capabilities)
{
    struct fi_info *hints = tern_allocated(tern_libfabric.dupinfo(NULL), sizeof *hints);
    hints->caps = FI_MSG | capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    struct fi_info *found = NULL;
    int result = tern_libfabric.getinfo(api_version(), NULL, NULL, 0, hints, &found);
    tern_libfabric.freeinfo(hints);
    return result == 0 ? found : NULL;
}

static bool has_pci_address(const struct fi_info *info)
{
    return info->nic && info->nic->bus_attr && info->nic->bus_attr->bus_type == FI_BUS_PCI;
}

static merit_t merit(const struct fi_info *info)
{
    const tern_ofi_settings_t *settings = &tern_ofi_settings;
    const char *provider = tern_ofi_provider(info);
    const char *const *include = (const char *const *)settings->provider_include;
    const char *const *devices = (const char *const *)settings->if_include;
    if ((include && !tern_ofi_is_one_of(provider, include)) ||
        tern_ofi_is_one_of(provider, (const char *const *)settings->provider_exclude) ||
        (devices && !tern_ofi_is_one_of(info->domain_attr->name, devices)))
        return OUT;
    unsigned traits = tern_ofi_traits_of(info);
    return traits & TERN_OFI_NEVER         ? OUT
           : traits & TERN_OFI_ANY_DEVICE  ? ANY_DEVICE
           : traits & TERN_OFI_LAST_RESORT ? LAST_RESORT
           : traits & TERN_OFI_HARDWARE    ? HARDWARE
                                           : ORDINARY;
}

static bool is_among(const char *provider, char **providers)
{
    while (providers && *providers && strcmp(*providers, provider) != 0)
        providers++;
    return providers && *providers;
}

/* Returns null unless one is better than `bar`. */
static const struct fi_info *best_of(const struct fi_info *list, merit_t bar, char **tried)
{
    const struct fi_info *best = NULL;
    for (const struct fi_info *info = list; info; info = info->next)
        if (merit(info) > (best ? merit(best) : bar) && !is_among(tern_ofi_provider(info), tried))
            best = info;
    return best;
}

static unsigned distance(const struct fi_info *info)
{
    if (!has_pci_address(info))
        return UINT_MAX;
    const struct fi_pci_attr *pci = &info->nic->bus_attr->attr.pci;
    return tern_topology_distance(pci->domain_id, pci->bus_id, pci->device_id, pci->function_id);
}

static bool is_same_device(const struct fi_info *a, const struct fi_info *b)
{
    return strcmp(tern_ofi_provider(a), tern_ofi_provider(b)) == 0 &&
           strcmp(a->domain_attr->name, b->domain_attr->name) == 0;
}

/* A device is listed once for each of its addresses and protocols, the best first. */
static bool is_another_device(const struct fi_info *best, const struct fi_info *info)
{
    if (strcmp(tern_ofi_provider(info), tern_ofi_provider(best)) != 0 || merit(info) != merit(best))
        return false;
    for (const struct fi_info *earlier = best; earlier != info; earlier = earlier->next)
        if (is_same_device(earlier, info) && merit(earlier) == merit(best))
            return false;
    return true;
}

static size_t most_rails(const struct fi_info *info)
{
    return tern_ofi_traits_of(info) & TERN_OFI_ONE_RAIL ? 1 : TERN_OFI_MAX_RAILS;
}

static struct fi_info *copy(const struct fi_info *info)
{
    return tern_allocated(tern_libfabric.dupinfo(info), sizeof *info);
}

/* They keep the user's order, which pairs the rails of two nodes. */
static size_t named_devices(const struct fi_info *best, struct fi_info **chosen)
{
    size_t count = 0;
    for (char **name = tern_ofi_settings.if_include; *name && count < most_rails(best); name++)
        for (const struct fi_info *info = best; info; info = info->next)
            if (strcasecmp(info->domain_attr->name, *name) == 0 && is_another_device(best, info))
                chosen[count++] = copy(info);
    return count;
}

/* Each rank starts at another of the nearest, so that together they load all alike. */
static size_t nearest_devices(const struct fi_info *best, struct fi_info **chosen)
{
    const struct fi_info *nearest[64];
    size_t count = 0;
    unsigned least = UINT_MAX;
    for (const struct fi_info *info = best; info; info = info->next) {
        if (!is_another_device(best, info) || distance(info) > least)
            continue;
        if (distance(info) < least)
            count = 0;
        least = distance(info);
        if (count < TERN_COUNT_OF(nearest))
            nearest[count++] = info;
    }
    if (!count)
        return 0;
    /* Ethernet interfaces need not reach each other, so there the provider's first stands alone. */
    size_t rails = tern_min(count, merit(best) == HARDWARE ? most_rails(best) : 1);
    size_t first = merit(best) == HARDWARE ? tern_host_local_rank() : 0;
    for (size_t i = 0; i < rails; i++)
        chosen[i] = copy(nearest[(first + i) % count]);
    return rails;
}

void tern_ofi_report_none(void)
{
    char **providers = NULL, **devices = NULL;
    struct fi_info *all = NULL;
    tern_libfabric.getinfo(api_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &all);
    for (const struct fi_info *info = all; info; info = info->next)
        if (strncmp(tern_ofi_provider(info), "ofi_hook", strlen("ofi_hook")) != 0)
            opal_argv_append_unique_nosize(&providers, tern_ofi_provider(info), false);
    for (const struct fi_info *info = providers_with(0); info; info = info->next) {
        char device[256];
        snprintf(device, sizeof device, " %s (%s)", tern_ofi_provider(info),
                 info->domain_attr->name);
        opal_argv_append_unique_nosize(&devices, device, false);
    }
    const tern_ofi_settings_t *settings = &tern_ofi_settings;
    tern_fatal("ofi-no-provider", tern_host_name(tern_host_self()),
               getenv("FI_PROVIDER") ? getenv("FI_PROVIDER") : "",
               tern_list_text(settings->provider_include),
               tern_list_text(settings->provider_exclude), tern_list_text(settings->if_include),
               tern_list_text(providers), devices ? tern_list_text(devices) : " none");
}

tern_availability_t tern_ofi_why_none(void)
{
    const tern_ofi_settings_t *settings = &tern_ofi_settings;
    bool has_card = tern_ofi_system_has_card();
    /* To exclude a provider is to mean it; FI_PROVIDER is often left over from another job. */
    bool is_wanted = (has_card && !settings->provider_exclude) || settings->provider_include;
    tern_btl_state_t state = is_wanted ? TERN_FAULTY : TERN_ABSENT;
    if (!tern_libfabric.getinfo)
        return tern_availability(
            state, "Install the package libfabric1 (libfabric), or choose other transports.",
            "libfabric cannot be loaded (%s)", tern_libfabric_load());
    if (settings->provider_include || settings->provider_exclude || settings->if_include ||
        getenv("FI_PROVIDER"))
        return tern_availability(
            state, "Take these settings out, or name ofi in --transports to use any provider.",
            "FI_PROVIDER or btl_tern_ofi_provider_include, _provider_exclude or "
            "_if_include leaves no provider with hardware of its own");
    if (has_card)
        return tern_availability(
            state, "Install a libfabric with that provider, and check it with fi_info.",
            "libfabric offers nothing for the EFA, Slingshot or Omni-Path card");
    return tern_availability(state, "Name ofi in --transports to use any provider.",
                             "no provider has hardware of its own");
}

void tern_ofi_list_offers(tern_info_t *list, const tern_ofi_rail_t *rails, size_t rail_count)
{
    struct fi_info *all = providers_with(0);
    for (const struct fi_info *info = all; info; info = info->next) {
        const struct fi_info *first = all;
        while (!is_same_device(first, info))
            first = first->next;
        if (first != info)
            continue;
        bool is_chosen = false;
        for (size_t i = 0; i < rail_count; i++)
            is_chosen |= is_same_device(rails[i].info, info);
        tern_info_t *record = tern_info_record(list, NULL);
        tern_info_text(record, "provider", tern_ofi_provider(info));
        tern_info_text(record, "device", info->domain_attr->name);
        tern_info_flag(record, "hardware", tern_ofi_traits_of(info) & TERN_OFI_HARDWARE);
        tern_info_flag(record, "chosen", is_chosen);
    }
    tern_libfabric.freeinfo(all);
}

size_t tern_ofi_choose(bool required, char **tried, struct fi_info *chosen[TERN_OFI_MAX_RAILS])
{
    /* A better provider is worth more than RMA, and that more than multi-receive buffers. */
    static const uint64_t extras[] = {FI_RMA | FI_MULTI_RECV, FI_RMA, FI_MULTI_RECV, 0};
    uint64_t allowed = (tern_ofi_settings.rma ? FI_RMA : 0) |
                       (tern_ofi_settings.multi_receive ? FI_MULTI_RECV : 0);
    struct fi_info *kept = NULL;
    const struct fi_info *best = NULL;
    merit_t bar = required ? OUT : ORDINARY;
    for (size_t i = 0; i < TERN_COUNT_OF(extras); i++) {
        struct fi_info *list = extras[i] & ~allowed ? NULL : providers_with(extras[i]);
        const struct fi_info *candidate = best_of(list, best ? merit(best) : bar, tried);
        if (candidate) {
            struct fi_info *before = kept;
            kept = list;
            best = candidate;
            list = before;
        }
        tern_libfabric.freeinfo(list);
    }
    size_t count = !best                          ? 0
                   : tern_ofi_settings.if_include ? named_devices(best, chosen)
                                                  : nearest_devices(best, chosen);
    tern_libfabric.freeinfo(kept);
    return count;
}
