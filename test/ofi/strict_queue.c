/* The completion queue, which has exactly the size that was asked for. */
#include <sys/timerfd.h>
#include <unistd.h>

#include "test/ofi/strict.h"

enum { TICK = 5000000 }; /* nanoseconds */
static const double HOARD_SECONDS = 0.3;

completion_t *complete(device_t *device, struct fi_cq_data_entry entry, operation_t *ended)
{
    device->cq_count++;
    RULE(device->cq_count <= device->cq_size, "the completion queue overruns its %zu entries",
         device->cq_size);
    if (device->cq_count > device->tally.fullest_queue)
        device->tally.fullest_queue = device->cq_count;
    completion_t *completion = zeroed(sizeof *completion);
    *completion = (completion_t){.entry = entry, .ended = ended};
    if (strict.hoard && (entry.flags & FI_REMOTE_CQ_DATA || (ended && ended->is_injected))) {
        TAILQ_INSERT_TAIL(&device->hoard, completion, link);
        device->last_hoarded = now();
    } else {
        TAILQ_INSERT_TAIL(&device->completions, completion, link);
    }
    return completion;
}

completion_t *complete_transmit(device_t *device, operation_t *operation)
{
    return complete(
        device,
        (struct fi_cq_data_entry){.op_context = operation->context, .flags = operation->flags},
        operation);
}

static struct fi_cq_data_entry take(device_t *device, completion_t *completion)
{
    struct fi_cq_data_entry entry = completion->entry;
    TAILQ_REMOVE(&device->completions, completion, link);
    device->cq_count--;
    if (completion->ended)
        operation_end(device, completion->ended);
    free(completion);
    return entry;
}

static ssize_t queue_read(struct fid_cq *cq, void *entries, size_t most)
{
    ENTER(DEVICE_OF(cq, cq));
    if (device->enabled)
        progress(device);
    if (!TAILQ_EMPTY(&device->hoard) && now() - device->last_hoarded > HOARD_SECONDS)
        TAILQ_CONCAT(&device->completions, &device->hoard, link);
    size_t count = 0;
    completion_t *first = TAILQ_FIRST(&device->completions);
    while (first && !first->failed && count < most) {
        completion_t *next = TAILQ_NEXT(first, link);
        ((struct fi_cq_data_entry *)entries)[count++] = take(device, first);
        first = next;
    }
    return count ? (ssize_t)count : first && first->failed ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t queue_read_error(struct fid_cq *cq, struct fi_cq_err_entry *error, uint64_t flags)
{
    (void)flags;
    ENTER(DEVICE_OF(cq, cq));
    RULE(!error->err_data_size || error->err_data, "an error entry is not initialized");
    completion_t *first = TAILQ_FIRST(&device->completions);
    if (!first || !first->failed)
        return -FI_EAGAIN;
    struct fi_cq_data_entry entry = take(device, first);
    *error = (struct fi_cq_err_entry){.op_context = entry.op_context,
                                      .flags = entry.flags,
                                      .err = FI_EIO,
                                      .prov_errno = ERROR_NUMBER};
    return 1;
}

static const char *queue_error_text(struct fid_cq *cq, int number, const void *data, char *text,
                                    size_t size)
{
    (void)data, (void)text, (void)size;
    ENTER(DEVICE_OF(cq, cq));
    return number == ERROR_NUMBER ? "the stand-in's cable is cut" : "no such error";
}

static int queue_control(struct fid *fid, int command, void *argument)
{
    ENTER(DEVICE_OF(fid, cq));
    if (command != FI_GETWAIT)
        return -FI_ENOSYS;
    RULE(device->wait_object >= 0, "FI_GETWAIT is used on a queue with no wait object");
    *(int *)argument = device->wait_object;
    return 0;
}

int queue_trywait(struct fid_fabric *fabric, struct fid **queues, int count)
{
    (void)fabric;
    RULE(count == 1, "the stand-in waits for one queue");
    ENTER(DEVICE_OF(queues[0], cq));
    RULE(device->wait_object >= 0, "fi_trywait is used on a queue with no wait object");
    device->tally.trywaits++;
    timerfd_settime(device->wait_object, 0, &(struct itimerspec){.it_value.tv_nsec = TICK}, NULL);
    return TAILQ_EMPTY(&device->completions) ? 0 : -FI_EAGAIN;
}

static int queue_close(struct fid *fid)
{
    ENTER(DEVICE_OF(fid, cq));
    RULE(!device->enabled, "a completion queue is closed before its endpoint");
    if (device->wait_object >= 0)
        close(device->wait_object);
    device->open_objects--;
    return 0;
}

int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
               void *context)
{
    static struct fi_ops base = {
        .size = sizeof base, .close = queue_close, .control = queue_control};
    static struct fi_ops_cq calls = {.size = sizeof calls,
                                     .read = queue_read,
                                     .readerr = queue_read_error,
                                     .strerror = queue_error_text};
    ENTER(DEVICE_OF(domain, domain));
    if (attr->format != FI_CQ_FORMAT_DATA)
        return -FI_ENOSYS;
    bool waits = attr->wait_obj != FI_WAIT_NONE;
    device->tally.wait_objects_asked += waits;
    if (waits && (!strict.wait_object || attr->wait_obj != FI_WAIT_FD))
        return -FI_ENOSYS;
    device->wait_object = waits ? timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) : -1;
    device->cq = (struct fid_cq){.fid = {FI_CLASS_CQ, context, &base}, .ops = &calls};
    device->cq_size = attr->size ? attr->size : strict.event_queue;
    device->open_objects++;
    *cq = &device->cq;
    return 0;
}
