/* What differs between providers, as far as fi_getinfo does not say it. */
#pragma once

#include "btl/ofi/library.h"
#include "util/base.h"

typedef enum {
    /* Which is chosen */
    TERN_OFI_HARDWARE = 1 << 0,    /* it is used without being named */
    TERN_OFI_LAST_RESORT = 1 << 1, /* any other is better; this cancels TERN_OFI_HARDWARE */
    TERN_OFI_ANY_DEVICE = 1 << 2,  /* the domain stands for whichever device the provider picks */
    TERN_OFI_NEVER = 1 << 3,
    TERN_OFI_ONE_NODE = 1 << 4,
    TERN_OFI_ONE_RAIL = 1 << 5,
    /* How it is opened */
    TERN_OFI_OVER_TCP = 1 << 6,
    TERN_OFI_OWN_QUEUE_SIZE = 1 << 7,
    TERN_OFI_HYBRID_MATCHING = 1 << 8,
    TERN_OFI_ENDLESS_RNR_RETRY = 1 << 9, /* if that cannot be set, this cancels TERN_OFI_INJECT */
    TERN_OFI_LEAVES_FILE = 1 << 10,
    /* How it receives */
    TERN_OFI_NO_MULTI_RECEIVE = 1 << 11,
    TERN_OFI_LATE_MIN_MULTI_RECV = 1 << 12, /* the option is set after fi_enable */
    TERN_OFI_RELEASES_EARLY = 1 << 13,
    /* How it sends */
    TERN_OFI_INJECT = 1 << 14, /* a send with FI_INJECT arrives with no further call */
    TERN_OFI_NO_INJECT = 1 << 15,
    TERN_OFI_ONE_BUFFER = 1 << 16,
    TERN_OFI_NO_NOTIFIED_WRITE = 1 << 17,
    /* How it waits */
    TERN_OFI_WAIT_OBJECT = 1 << 18, /* it is known to show arrivals */
} tern_ofi_trait_t;

/* Returns the traits of all the provider's layers together. */
unsigned tern_ofi_traits_of(const struct fi_info *info);

/* Tells whether the kernel drives a card that has a provider of its own. */
bool tern_ofi_system_has_card(void);

/* Tells whether a name, in any letter case, is that of the provider or of one of its layers. */
bool tern_ofi_is_one_of(const char *provider, const char *const *names);

static inline const char *tern_ofi_provider(const struct fi_info *info)
{
    return info->fabric_attr->prov_name;
}
