/* The endpoint, and the checks on whatever is posted to it. */
#include "test/ofi/strict.h"

enum { SCRIBBLE = 0xa5, ENDLESS_RETRIES = 7 };

static size_t scratch_size(void)
{
    return strict.context == 2 ? sizeof(struct fi_context2)
                               : strict.context * sizeof(struct fi_context);
}

/* Null for -FI_EAGAIN. */
static operation_t *operation_begin(device_t *device, const struct fi_msg *message, uint64_t access)
{
    RULE(device->enabled, "an endpoint is used while it is not enabled");
    RULE(message->iov_count <= (access & (FI_RECV | FI_READ) ? 1 : strict.iov_limit),
         "too many buffers");
    size_t *posted = access == FI_RECV ? &device->receive_count : &device->transmits;
    RULE(*posted < strict.queue_size, "more operations are posted than the endpoint's size");
    if (by_chance(device, strict.again_percent)) {
        device->tally.refusals++;
        return NULL;
    }
    ++*posted;
    operation_t *operation;
    if (scratch_size()) {
        RULE(message->context, "an operation has no context");
        LIST_FOREACH (operation, &device->operations, link)
            RULE(operation->context != message->context, "a context is reused before completion");
        memset(message->context, SCRIBBLE, scratch_size());
    }
    operation = zeroed(sizeof *operation);
    operation->context = message->context;
    operation->flags = access;
    for (size_t i = 0; i < message->iov_count; i++) {
        operation->pieces[i] = message->msg_iov[i];
        operation->size += message->msg_iov[i].iov_len;
        operation->regions[i] = local_region(device, message->desc ? message->desc[i] : NULL,
                                             message->msg_iov[i], access);
        if (operation->regions[i])
            operation->regions[i]->users++;
    }
    if (strict.pins_buffers && (access != FI_SEND || operation->size > strict.inject_size))
        ++*(cache_look_up(operation->pieces[0].iov_base, operation->size)
                ? &device->tally.cache_hits
                : &device->tally.pins);
    LIST_INSERT_HEAD(&device->operations, operation, link);
    return operation;
}

void operation_end(device_t *device, operation_t *operation)
{
    for (size_t i = 0; i < scratch_size(); i++)
        RULE(((unsigned char *)operation->context)[i] == SCRIBBLE,
             "a context is touched before completion");
    device->tally.scratch_checks += scratch_size() > 0;
    for (size_t i = 0, at = 0; i < IOV_LIMIT; at += operation->pieces[i++].iov_len) {
        struct iovec piece = operation->pieces[i];
        RULE(!operation->original || !piece.iov_len ||
                 !memcmp(operation->original + at, piece.iov_base, piece.iov_len),
             "a buffer is changed before completion");
        if (operation->regions[i])
            operation->regions[i]->users--;
    }
    --*(operation->flags & FI_RECV ? &device->receive_count : &device->transmits);
    LIST_REMOVE(operation, link);
    free(operation->original);
    free(operation);
}

static name_t connect_to(device_t *device, fi_addr_t address)
{
    size_t index = address - device->first_address;
    RULE(index < device->peer_count, "a destination is not in the address vector");
    if (strict.connect_seconds && !strict.receive_thread && !device->is_connected[index])
        RULE(inbox_await_answer(device, device->peers[index]), "a connection has timed out");
    device->is_connected[index] = true;
    return device->peers[index];
}

static ssize_t transmit(device_t *device, const struct fi_msg *message, packet_t header)
{
    static const uint64_t accesses[] = {[SEND] = FI_SEND, [WRITE] = FI_WRITE, [READ] = FI_READ};
    header.to = connect_to(device, message->addr);
    operation_t *operation = operation_begin(device, message, accesses[header.kind]);
    if (!operation)
        return -FI_EAGAIN;
    size_t size = operation->size;
    RULE(size <= strict.max_msg_size, "%zu bytes are more than max_msg_size", size);
    RULE(header.kind != SEND || size <= strict.max_send_size, "%zu bytes are too many for a send",
         size);
    RULE(!(header.flags & FI_INJECT) || size <= strict.inject_size,
         "%zu bytes are more than inject_size", size);
    RULE(header.kind == SEND || header.wanted == size, "local and remote lengths differ");
    RULE(!(header.flags & FI_REMOTE_CQ_DATA) || strict.cq_data_size >= 8 ||
             (strict.cq_data_size && !(header.data >> 8 * strict.cq_data_size)),
         "data is longer than cq_data_size");
    operation->flags |= header.kind == SEND ? FI_MSG : FI_RMA;
    operation->is_injected = header.flags & FI_INJECT && !strict.slow_acks;

    size_t *tallies[] = {[SEND] = &device->tally.sends,
                         [WRITE] = &device->tally.writes,
                         [READ] = &device->tally.reads};
    ++*tallies[header.kind];
    device->tally.injected_sends += header.kind == SEND && header.flags & FI_INJECT;
    device->tally.split_sends += message->iov_count > 1 && size > strict.longest_gather;
    device->tally.emulated_reads +=
        header.kind == READ && device->api_version < strict.reads_from_api;
    if (header.kind != SEND && size > device->tally.longest_rma)
        device->tally.longest_rma = size;
    if (header.kind == SEND ? device->tally.sends == strict.fail_send
                            : device->tally.reads + device->tally.writes == strict.fail_rma) {
        complete_transmit(device, operation)->failed = true;
        return 0;
    }

    header.size = header.kind == READ ? 0 : size;
    header.operation = operation;
    packet_t *packet = zeroed(sizeof *packet + header.size);
    *packet = header;
    for (size_t i = 0, at = 0; at < header.size; at += operation->pieces[i++].iov_len)
        memcpy(packet->bytes + at, operation->pieces[i].iov_base, operation->pieces[i].iov_len);
    if (header.size && !(header.flags & FI_INJECT))
        operation->original = memcpy(zeroed(size), packet->bytes, size);
    if (launch(device, packet))
        return 0;
    free(packet);
    operation_end(device, operation);
    return -FI_EAGAIN;
}

static ssize_t post_send(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    ENTER(DEVICE_OF(ep, ep));
    RULE(!strict.array_is_descriptor || !message->desc, "an array is read as a descriptor");
    return transmit(device, message, (packet_t){.kind = SEND, .flags = flags});
}

static ssize_t post_rma(struct fid_ep *ep, const struct fi_msg_rma *rma, uint64_t flags,
                        kind_t kind)
{
    ENTER(DEVICE_OF(ep, ep));
    RULE(rma->rma_iov_count == 1, "too many remote buffers");
    if (flags & FI_REMOTE_CQ_DATA && strict.write_data == REFUSED)
        return -FI_EBADFLAGS;
    struct fi_msg local = {rma->msg_iov, rma->desc, rma->iov_count, rma->addr, rma->context, 0};
    return transmit(device, &local,
                    (packet_t){.kind = kind,
                               .flags = flags,
                               .address = rma->rma_iov->addr,
                               .key = rma->rma_iov->key,
                               .wanted = rma->rma_iov->len,
                               .data = rma->data});
}

static ssize_t post_read(struct fid_ep *ep, const struct fi_msg_rma *rma, uint64_t flags)
{
    return post_rma(ep, rma, flags, READ);
}

static ssize_t post_write(struct fid_ep *ep, const struct fi_msg_rma *rma, uint64_t flags)
{
    return post_rma(ep, rma, flags, WRITE);
}

static ssize_t post_receive(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    ENTER(DEVICE_OF(ep, ep));
    RULE(!(flags & FI_MULTI_RECV) || (strict.multi_recv && device->min_multi_recv),
         "FI_MULTI_RECV is used without the capability or FI_OPT_MIN_MULTI_RECV");
    operation_t *receive = operation_begin(device, message, FI_RECV);
    if (!receive)
        return -FI_EAGAIN;
    receive->flags |= flags & FI_MULTI_RECV;
    /* The buffer is the provider's now, so a packet that is still being read from it is spoilt. */
    if (receive->size)
        memset(receive->pieces[0].iov_base, SCRIBBLE, receive->size);
    TAILQ_INSERT_TAIL(&device->receives, receive, receive_link);
    return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
    ENTER(DEVICE_OF(fid, ep));
    RULE(!device->enabled, "an endpoint is bound after it is enabled");
    device->has_av |= to == &device->av.fid;
    device->has_cq |= to == &device->cq.fid && flags == (FI_TRANSMIT | FI_RECV);
    return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
    (void)argument;
    ENTER(DEVICE_OF(fid, ep));
    if (command != FI_ENABLE)
        return -FI_ENOSYS;
    RULE(device->has_av && device->has_cq, "an endpoint is enabled before it is bound");
    device->enabled = true;
    return 0;
}

static int set_option(struct fid *fid, int level, int option, const void *value, size_t size)
{
    ENTER(DEVICE_OF(fid, ep));
    if (level != FI_OPT_ENDPOINT || size != sizeof(size_t))
        return -FI_ENOPROTOOPT;
    if (option == FI_OPT_EFA_RNR_RETRY && strict.rnr_option) {
        if (device->enabled)
            return -FI_EINVAL;
        device->retries_for_ever = *(const size_t *)value == ENDLESS_RETRIES;
        return 0;
    }
    if (option != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    RULE(device->enabled || !strict.late_options, "an option is set before fi_enable");
    if (!device->enabled || !strict.early_options)
        memcpy(&device->min_multi_recv, value, size);
    return 0;
}

static int get_option(struct fid *fid, int level, int option, void *value, size_t *size)
{
    (void)fid, (void)level, (void)option, (void)value, (void)size;
    return -FI_ENOPROTOOPT;
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
    ENTER(DEVICE_OF(fid, ep));
    RULE(*size >= sizeof device->name, "no room for the name");
    *size = sizeof device->name;
    memcpy(name, &device->name, *size);
    return 0;
}

/* Whatever is under way is dropped without a completion. With slow_acks, that may never come. */
static int endpoint_close(struct fid *fid)
{
    ENTER(DEVICE_OF(fid, ep));
    if (strict.regions_first && strict.mr_endpoint && !LIST_EMPTY(&device->regions))
        return -FI_EBUSY;
    operation_t *operation;
    LIST_FOREACH (operation, &device->operations, link)
        RULE(!operation->is_injected, "an endpoint is closed while an injected send is under way");
    region_t *region;
    LIST_FOREACH (region, &device->regions, link)
        region->users = 0;
    device->enabled = false;
    device->open_objects--;
    return 0;
}

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
                  void *context)
{
    (void)info;
    static struct fi_ops base = {.size = sizeof base,
                                 .close = endpoint_close,
                                 .bind = endpoint_bind,
                                 .control = endpoint_control};
    static struct fi_ops_ep options = {
        .size = sizeof options, .getopt = get_option, .setopt = set_option};
    static struct fi_ops_cm names = {.size = sizeof names, .getname = get_name};
    static struct fi_ops_msg messages = {
        .size = sizeof messages, .recvmsg = post_receive, .sendmsg = post_send};
    static struct fi_ops_rma rma = {
        .size = sizeof rma, .readmsg = post_read, .writemsg = post_write};
    ENTER(DEVICE_OF(domain, domain));
    device->ep = (struct fid_ep){.fid = {FI_CLASS_EP, context, &base},
                                 .ops = &options,
                                 .cm = &names,
                                 .msg = &messages,
                                 .rma = &rma};
    inbox_create(device);
    device->open_objects++;
    *ep = &device->ep;
    return 0;
}
