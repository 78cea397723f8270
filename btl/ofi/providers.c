/* The table of providers. No other file of this BTL names one. */
#include "btl/ofi/providers.h"

#include <net/if.h>
#include <strings.h>

#include "btl/common/availability.h"

/* An entry holds for an offer that meets all the conditions that it has. */
typedef struct entry {
    const char *layer;
    unsigned traits;
    uint32_t before; /* the version of libfabric from which it no longer holds */
    bool (*holds)(const struct fi_info *info);
    const char *drivers; /* the kernel's, for the provider's own cards */
} entry_t;

static bool is_efa_direct(const struct fi_info *info)
{
    return info->fabric_attr->name && strcmp(info->fabric_attr->name, "efa-direct") == 0;
}

/* A domain with the name of an interface runs over its sockets, whatever the card. */
static bool is_on_omni_path(const struct fi_info *info)
{
    const struct fi_device_attr *device = info->nic ? info->nic->device_attr : NULL;
    return device && device->driver && strcmp(device->driver, "hfi1") == 0 &&
           !if_nametoindex(info->domain_attr->name);
}

static bool is_autoselect(const struct fi_info *info)
{
    return strncmp(info->domain_attr->name, "autoselect", strlen("autoselect")) == 0;
}

static bool is_off_omni_path(const struct fi_info *info)
{
    return !is_on_omni_path(info);
}

static const entry_t table[] = {
    /* Before fi_enable, shm crashes on the option. After it, libfabric 2's providers ignore it. */
    {NULL, .traits = TERN_OFI_LATE_MIN_MULTI_RECV, .before = FI_VERSION(2, 0)},

    /* This is the provider of AWS's Elastic Fabric Adapter. */
    {"efa", .traits = TERN_OFI_HARDWARE, .drivers = "efa"},
    /* The card sends lost packets again. It gives up on a receiver with no buffer after three
     * tries, and leaves the packet to the sender's polling, unless it is told to go on for ever. */
    {"efa", .traits = TERN_OFI_INJECT | TERN_OFI_ENDLESS_RNR_RETRY},
    /* Its target must have the origin of a read or write in its address vector, and a peer gets
     * there only when it is sent to. The fabric "efa" is offered on the same devices. */
    {"efa", .traits = TERN_OFI_NEVER, .holds = is_efa_direct},

    /* This is Slingshot's. It does not inject: a packet that meets flow control is dropped, and
     * only the sender's polling replays it. */
    {"cxi", .traits = TERN_OFI_HARDWARE, .drivers = "cxi_core,cxi_ss1"},
    /* It has completion data, but fi_writemsg refuses FI_REMOTE_CQ_DATA. */
    {"cxi", .traits = TERN_OFI_NO_NOTIFIED_WRITE},
    /* The size becomes that of the card's event queue, which starts flow control when it is full.
     * The default holds more packets than the receive buffers do. */
    {"cxi", .traits = TERN_OFI_OWN_QUEUE_SIZE},
    /* With matching in hardware alone, it aborts when unexpected packets use up the card's list
     * entries. Many senders to a rank that computes would do that. */
    {"cxi", .traits = TERN_OFI_HYBRID_MATCHING},

    /* This is Omni-Path's. It does not inject: its limit of 16 bytes is below any packet. */
    {"opx", .traits = TERN_OFI_HARDWARE, .drivers = "hfi1"},
    /* It takes more of such a buffer than it has checked for, and so runs past the end. Before
     * fi_enable, it also crashes on FI_OPT_MIN_MULTI_RECV. */
    {"opx", .traits = TERN_OFI_NO_MULTI_RECEIVE},
    /* It has completion data, but a write drops that without an error. */
    {"opx", .traits = TERN_OFI_NO_NOTIFIED_WRITE, .before = FI_VERSION(2, 1)},

    /* This is Omni-Path's older one. It does not inject: what becomes of a packet is up to libpsm2,
     * of which libfabric promises nothing. */
    {"psm2", .traits = TERN_OFI_HARDWARE, .drivers = "hfi1"},
    /* The first send on each rail blocks until the peer has answered there, and aborts after 5 s.
     * On a later rail, that send may go to a rank that is computing. */
    {"psm2", .traits = TERN_OFI_ONE_RAIL},
    /* It makes three messages of a send from two buffers. */
    {"psm2", .traits = TERN_OFI_ONE_BUFFER},

    /* It also runs on any verbs device or Ethernet interface, where other transports are better. */
    {"psm3", .traits = TERN_OFI_HARDWARE, .holds = is_on_omni_path},
    {"psm3", .traits = TERN_OFI_LAST_RESORT, .holds = is_off_omni_path},
    /* Each process would get another device, and those need not reach each other. */
    {"psm3", .traits = TERN_OFI_ANY_DEVICE, .holds = is_autoselect},
    /* It connects as psm2 does, and aborts after 10 s. Later rails have no thread of their own, and
     * are answered only when that of the first times out. */
    {"psm3", .traits = TERN_OFI_ONE_RAIL},
    /* It makes three messages of a send from two buffers. */
    {"psm3", .traits = TERN_OFI_ONE_BUFFER},
    /* Its receive thread sends what is queued or lost. */
    {"psm3", .traits = TERN_OFI_INJECT},

    /* A packet is a system call, and a connection that fails is not reported. None of them injects:
     * what a socket does not take waits for the sender's polling. */
    {"tcp", .traits = TERN_OFI_OVER_TCP},
    {"net", .traits = TERN_OFI_OVER_TCP},
    {"sockets", .traits = TERN_OFI_OVER_TCP},

    /* The wait object of net in 1.17 stays readable for ever. */
    {"tcp", .traits = TERN_OFI_WAIT_OBJECT},

    /* These flag a multi-receive buffer as released when its last packet is in, although an earlier
     * one may still be arriving. They put packets end to end, so counting bytes tells the end. */
    {"ofi_rxm", .traits = TERN_OFI_RELEASES_EARLY},
    {"ofi_rxd", .traits = TERN_OFI_RELEASES_EARLY},
    {"tcp", .traits = TERN_OFI_RELEASES_EARLY},
    {"net", .traits = TERN_OFI_RELEASES_EARLY},
    {"shm", .traits = TERN_OFI_RELEASES_EARLY},

    /* These are slow. */
    {"sockets", .traits = TERN_OFI_LAST_RESORT},
    {"ofi_rxd", .traits = TERN_OFI_LAST_RESORT},
    /* Over any core, it resends only when polled, and completes FI_INJECT without the context. */
    {"ofi_rxd", .traits = TERN_OFI_NO_INJECT},

    /* These are shared memory. */
    {"shm", .traits = TERN_OFI_ONE_NODE | TERN_OFI_LAST_RESORT},
    {"sm2", .traits = TERN_OFI_ONE_NODE | TERN_OFI_LAST_RESORT},
    /* Its file would stay in /dev/shm after MPI_Abort or SIGKILL. */
    {"shm", .traits = TERN_OFI_LEAVES_FILE},
    /* It takes no such buffer once the packets that wait for one fill its pool. */
    {"shm", .traits = TERN_OFI_NO_MULTI_RECEIVE, .before = FI_VERSION(1, 19)},
};

bool tern_ofi_is_one_of(const char *provider, const char *const *names)
{
    for (; names && *names; names++) {
        size_t length = strlen(*names);
        for (const char *layer = provider; layer; layer = strchr(layer, ';')) {
            layer += *layer == ';';
            if (strncasecmp(layer, *names, length) == 0 && (!layer[length] || layer[length] == ';'))
                return true;
        }
    }
    return false;
}

static bool holds_for(const entry_t *entry, const struct fi_info *info)
{
    const char *const names[] = {entry->layer, NULL};
    return (!entry->layer || tern_ofi_is_one_of(tern_ofi_provider(info), names)) &&
           (!entry->before || tern_libfabric.version() < entry->before) &&
           (!entry->holds || entry->holds(info));
}

unsigned tern_ofi_traits_of(const struct fi_info *info)
{
    unsigned traits = 0;
    for (size_t i = 0; i < TERN_COUNT_OF(table); i++)
        if (holds_for(&table[i], info))
            traits |= table[i].traits;
    if (traits & TERN_OFI_LAST_RESORT)
        traits &= ~TERN_OFI_HARDWARE;
    if (traits & TERN_OFI_NO_INJECT)
        traits &= ~TERN_OFI_INJECT;
    return traits;
}

bool tern_ofi_system_has_card(void)
{
    for (size_t i = 0; i < TERN_COUNT_OF(table); i++) {
        if (!table[i].drivers)
            continue;
        char pattern[128];
        snprintf(pattern, sizeof pattern, "/sys/bus/pci/drivers/{%s}/*:*", table[i].drivers);
        if (tern_system_has(pattern))
            return true;
    }
    return false;
}
