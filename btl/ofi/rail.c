/* A rail's objects in libfabric, and its buffers. */
#include <unistd.h>

#include "btl/ofi/ofi.h"
#include "common/help.h"
#include "util/memory.h"

enum {
    MULTI_BUFFERS = 4,
    PACKETS_IN_MULTI_BUFFER = 32, /* of the largest */
    SINGLE_BUFFERS = 64,
    SPARE_COMPLETIONS = 4096, /* for the packets in multi-receive buffers */
    ENDLESS_RETRIES = 7,      /* as in verbs */
};

/* These commands of fi_control came with libfabric 2.4, whose header for them is installed only
 * with the provider. Earlier versions refuse them. */
enum {
    CXI_COMMANDS = -(0xccc << 16),
    CXI_SET_RX_MATCH_MODE = CXI_COMMANDS + 10,
    CXI_SET_REQ_BUF_SIZE = CXI_COMMANDS + 12,
};

static bool has_multi_receive(const struct fi_info *info)
{
    /* Under FI_RX_CQ_DATA a notification takes a whole receive. */
    return info->caps & FI_MULTI_RECV && !((info->mode | info->rx_attr->mode) & FI_RX_CQ_DATA);
}

static void plan(tern_ofi_rail_t *rail)
{
    const struct fi_info *info = rail->info;
    const tern_ofi_settings_t *settings = &tern_ofi_settings;
    rail->traits = tern_ofi_traits_of(info);
    /* Providers cut anything longer into packets of their own, and copy it again. */
    size_t usual = tern_ofi_has(rail, TERN_OFI_OVER_TCP) ? 16 * TERN_KIB : 8 * TERN_KIB;
    size_t packet_size =
        tern_min(tern_unless_auto(settings->packet_size, usual), info->ep_attr->max_msg_size);
    bool has_rma = settings->rma && info->caps & FI_RMA;
    bool can_notify = has_rma && settings->notified_write &&
                      info->domain_attr->cq_data_size >= sizeof(uint32_t) &&
                      !tern_ofi_has(rail, TERN_OFI_NO_NOTIFIED_WRITE);
    rail->address =
        (tern_ofi_address_t){.layout = TERN_OFI_LAYOUT,
                             .features = (has_rma ? TERN_OFI_FEATURE_RMA : 0) |
                                         (can_notify ? TERN_OFI_FEATURE_NOTIFIED_WRITE : 0),
                             .packet_size = packet_size};
    snprintf(rail->address.provider, sizeof rail->address.provider, "%s", tern_ofi_provider(info));

    rail->multi_receive = settings->multi_receive && has_multi_receive(info) &&
                          !tern_ofi_has(rail, TERN_OFI_NO_MULTI_RECEIVE);
    if (settings->inject && tern_ofi_has(rail, TERN_OFI_INJECT) &&
        info->tx_attr->inject_size > sizeof(tern_ofi_header_t))
        rail->inject_size = tern_min(info->tx_attr->inject_size, packet_size);
    rail->operation_count = tern_min(settings->operations, info->tx_attr->size);
    rail->receive_count =
        tern_min(rail->multi_receive ? MULTI_BUFFERS : SINGLE_BUFFERS, info->rx_attr->size);
    rail->receive_size = packet_size * (rail->multi_receive ? PACKETS_IN_MULTI_BUFFER : 1);
}

static int keep_room_for_a_packet(const tern_ofi_rail_t *rail)
{
    size_t size = rail->address.packet_size;
    if (!rail->multi_receive)
        return 0;
    return fi_setopt(&rail->endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &size,
                     sizeof size);
}

static bool retry_endlessly(const tern_ofi_rail_t *rail)
{
    size_t retries = ENDLESS_RETRIES;
    return fi_setopt(&rail->endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_EFA_RNR_RETRY, &retries,
                     sizeof retries) == 0;
}

/* It changes this domain alone, and only what the user has not set. Matching in software takes six
 * more buffers, whose default of 12 MiB is for much longer messages than packets. */
static void match_in_software_too(const tern_ofi_rail_t *rail)
{
    char mode[] = "hybrid";
    size_t size = 2 * TERN_MIB;
    if (!getenv("FI_CXI_RX_MATCH_MODE") &&
        fi_control(&rail->domain->fid, CXI_SET_RX_MATCH_MODE, mode) == 0 &&
        !getenv("FI_CXI_REQ_BUF_SIZE"))
        fi_control(&rail->domain->fid, CXI_SET_REQ_BUF_SIZE, &size);
}

/* Cookies bound the notifications, which may come with no receive behind them. */
static size_t queue_size(const tern_ofi_rail_t *rail)
{
    if (tern_ofi_has(rail, TERN_OFI_OWN_QUEUE_SIZE))
        return 0;
    return rail->operation_count + rail->receive_count + TERN_COOKIES +
           (rail->multi_receive ? SPARE_COMPLETIONS : 0);
}

/* Whether a provider has a wait object may depend on its version and its settings. */
static int open_queue(tern_ofi_rail_t *rail)
{
    struct fi_cq_attr plain = {.format = FI_CQ_FORMAT_DATA, .size = queue_size(rail)},
                      waitable = plain;
    waitable.wait_obj = FI_WAIT_FD;
    size_t wanted = tern_ofi_settings.wait_object;
    bool asks = wanted == TERN_OFI_WAIT_ALWAYS ||
                (wanted == TERN_OFI_WAIT_AUTO && tern_ofi_has(rail, TERN_OFI_WAIT_OBJECT));
    rail->has_wait_object = asks && !fi_cq_open(rail->domain, &waitable, &rail->completions, NULL);
    return rail->has_wait_object ? 0 : fi_cq_open(rail->domain, &plain, &rail->completions, NULL);
}

static const char *open_domain(tern_ofi_rail_t *rail, int *error)
{
    /* A provider that names a type may have no other. */
    enum fi_av_type type = rail->info->domain_attr->av_type;
    struct fi_av_attr addresses = {.type = type == FI_AV_UNSPEC ? FI_AV_TABLE : type};
    if ((*error = tern_libfabric.fabric(rail->info->fabric_attr, &rail->fabric, NULL)))
        return "fi_fabric";
    if ((*error = fi_domain(rail->fabric, rail->info, &rail->domain, NULL)))
        return "fi_domain";
    if (tern_ofi_has(rail, TERN_OFI_HYBRID_MATCHING))
        match_in_software_too(rail);
    if ((*error = fi_av_open(rail->domain, &addresses, &rail->addresses, NULL)))
        return "fi_av_open";
    if ((*error = open_queue(rail)))
        return "fi_cq_open";
    return NULL;
}

static const char *open_endpoint(tern_ofi_rail_t *rail, int *error)
{
    size_t name_size = sizeof rail->address.name;
    if ((*error = fi_endpoint(rail->domain, rail->info, &rail->endpoint, NULL)))
        return "fi_endpoint";
    if ((*error = fi_ep_bind(rail->endpoint, &rail->addresses->fid, 0)) ||
        (*error = fi_ep_bind(rail->endpoint, &rail->completions->fid, FI_TRANSMIT | FI_RECV)))
        return "fi_ep_bind";
    if (rail->inject_size && tern_ofi_has(rail, TERN_OFI_ENDLESS_RNR_RETRY) &&
        !retry_endlessly(rail))
        rail->inject_size = 0;
    bool is_early = !tern_ofi_has(rail, TERN_OFI_LATE_MIN_MULTI_RECV);
    if (is_early && (*error = keep_room_for_a_packet(rail)))
        return "fi_setopt";
    if ((*error = fi_enable(rail->endpoint)))
        return "fi_enable";
    if (!is_early && (*error = keep_room_for_a_packet(rail)))
        return "fi_setopt";

    if ((*error = fi_getname(&rail->endpoint->fid, rail->address.name, &name_size)))
        return "fi_getname";
    rail->address.name_size = name_size;
    return NULL;
}

/* They get pages of their own, since registration takes whole pages. */
static int make_buffers(tern_ofi_rail_t *rail)
{
    size_t page = (size_t)getpagesize();
    size_t send_stride = tern_round_up(rail->address.packet_size, TERN_CACHE_LINE);
    size_t receive_stride = tern_round_up(rail->receive_size, TERN_CACHE_LINE);
    size_t size = tern_round_up(
        rail->operation_count * send_stride + rail->receive_count * receive_stride, page);
    size_t count = rail->operation_count + rail->receive_count;
    char *buffer = rail->memory = tern_allocated(aligned_alloc(page, size), size);
    rail->operations = tern_calloc(count, sizeof *rail->operations);
    for (size_t i = 0; i < count; i++) {
        bool receives = i >= rail->operation_count;
        tern_ofi_operation_t *operation = &rail->operations[i];
        operation->kind = receives ? TERN_OFI_RECEIVE : TERN_OFI_SEND;
        operation->buffer = buffer;
        buffer += receives ? receive_stride : send_stride;
        tern_fifo_push(receives ? &rail->unposted_receives : &rail->idle, &operation->link);
    }
    if (!tern_ofi_needs(rail, FI_MR_LOCAL))
        return 0;
    int error =
        tern_ofi_register(rail, rail->memory, size, FI_SEND | FI_RECV, &rail->memory_region);
    if (!error)
        rail->memory_descriptor = fi_mr_desc(rail->memory_region);
    return error;
}

/* The address is a scheme and the file's name. */
static void remove_file_at_end(const tern_ofi_rail_t *rail)
{
    const char *separator = strstr(rail->address.name, "://");
    char path[TERN_OFI_NAME_LIMIT + 16];
    if (!separator)
        return;
    snprintf(path, sizeof path, "/dev/shm/%s", separator + strlen("://"));
    tern_host_remove_at_end(path);
}

const char *tern_ofi_rail_open(tern_ofi_rail_t *rail, struct fi_info *info, int *error)
{
    rail->info = info;
    plan(rail);
    if (getentropy(&rail->address.secret, sizeof rail->address.secret)) {
        *error = -errno;
        return "getentropy";
    }
    if (rail->address.features & TERN_OFI_FEATURE_RMA && !tern_cache_open(&rail->btl))
        rail->address.features = 0;
    const char *failed = open_domain(rail, error);
    if (!failed)
        failed = open_endpoint(rail, error);
    if (failed)
        return failed;
    if ((*error = make_buffers(rail)))
        return "fi_mr_reg";
    if (tern_ofi_has(rail, TERN_OFI_LEAVES_FILE))
        remove_file_at_end(rail);
    tern_ofi_post_receives(rail);
    return NULL;
}

static void close_object(void *object)
{
    if (object)
        fi_close(object);
}

void tern_ofi_rail_close(tern_ofi_rail_t *rail)
{
    /* Memory with receives goes after the endpoint, but cxi keeps that open while regions are
     * bound. */
    bool is_busy = rail->endpoint && fi_close(&rail->endpoint->fid) == -FI_EBUSY;
    tern_cache_close(&rail->btl);
    close_object(rail->memory_region);
    if (is_busy)
        close_object(rail->endpoint);
    close_object(rail->completions);
    close_object(rail->addresses);
    close_object(rail->domain);
    close_object(rail->fabric);
    tern_libfabric.freeinfo(rail->info);
    for (size_t at = 0; at < rail->peers.capacity; at++)
        free(rail->peers.slots[at].value);
    tern_table_destruct(&rail->peers);
    free(rail->operations);
    free(rail->memory);
}

void tern_ofi_fail(const tern_ofi_rail_t *rail, const tern_ofi_endpoint_t *peer, const char *action,
                   const char *cause)
{
    char other[320] = "a peer that the provider did not name";
    if (peer)
        snprintf(other, sizeof other, "rank %d on %s", tern_host_rank(peer->super.proc),
                 tern_host_name(peer->super.proc));
    tern_fatal("ofi-failed", tern_host_rank(tern_host_self()), tern_host_name(tern_host_self()),
               other, tern_ofi_provider(rail->info), rail->info->domain_attr->name, action, cause);
}
