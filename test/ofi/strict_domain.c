/* The domain, which one thread at a time may enter, and its address vector. */
#include <sched.h>
#include <stdarg.h>

#include "test/ofi/strict.h"

void broken(const char *format, ...)
{
    char rule[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rule, sizeof rule, format, arguments);
    va_end(arguments);
    fprintf(stderr, "strict provider: broken rule: %s\n", rule);
    abort();
}

void *zeroed(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        abort();
    return memory;
}

bool by_chance(device_t *device, size_t percent)
{
    return (size_t)rand_r(&device->random) % 100 < percent;
}

device_t *enter(device_t *device)
{
    static _Thread_local char thread;
    RULE(!atomic_exchange(&device->entered, true), "two threads are in one domain");
    device->tally.thread_changes += device->last_thread && device->last_thread != &thread;
    device->last_thread = &thread;
    if (by_chance(device, strict.dawdle))
        sched_yield();
    return device;
}

void leave(device_t **device)
{
    atomic_store(&(*device)->entered, false);
}

static int av_insert(struct fid_av *av, const void *names, size_t count, fi_addr_t *addresses,
                     uint64_t flags, void *context)
{
    (void)flags, (void)context;
    ENTER(DEVICE_OF(av, av));
    RULE(count == 1 && device->peer_count < PEER_LIMIT, "too many addresses for the stand-in");
    for (size_t i = 0; i < device->peer_count; i++)
        RULE(memcmp(&device->peers[i], names, sizeof(name_t)) != 0, "an address is inserted twice");
    memcpy(&device->peers[device->peer_count], names, sizeof(name_t));
    *addresses = device->peer_count++;
    return 1;
}

static int av_close(struct fid *fid)
{
    ENTER(DEVICE_OF(fid, av));
    RULE(!device->enabled, "an address vector is closed before its endpoint");
    device->open_objects--;
    return 0;
}

static int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
                   void *context)
{
    (void)attr;
    static struct fi_ops base = {.size = sizeof base, .close = av_close};
    static struct fi_ops_av calls = {.size = sizeof calls, .insert = av_insert};
    ENTER(DEVICE_OF(domain, domain));
    device->av = (struct fid_av){.fid = {FI_CLASS_AV, context, &base}, .ops = &calls};
    device->open_objects++;
    *av = &device->av;
    return 0;
}

/* The device is never freed, so that a later call still finds it entered. */
static int domain_close(struct fid *fid)
{
    device_t *device = enter(DEVICE_OF(fid, domain));
    RULE(!device->open_objects, "a domain is closed before %zu of its objects",
         device->open_objects);
#define TALLY_FORMAT(name) " " #name "=%zu"
#define TALLY_VALUE(name) , device->tally.name
    printf("tallies domains=1" TALLIES(TALLY_FORMAT) "\n" TALLIES(TALLY_VALUE));
    fflush(stdout);
    return 0;
}

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                void *context)
{
    (void)fabric, (void)info;
    static struct fi_ops base = {.size = sizeof base, .close = domain_close};
    static struct fi_ops_domain calls = {
        .size = sizeof calls, .av_open = av_open, .cq_open = queue_open, .endpoint = endpoint_open};
    device_t *device = zeroed(sizeof *device);
    device->domain = (struct fid_domain){
        .fid = {FI_CLASS_DOMAIN, context, &base}, .ops = &calls, .mr = &region_calls};
    device->random = strict.seed;
    TAILQ_INIT(&device->receives);
    TAILQ_INIT(&device->completions);
    TAILQ_INIT(&device->hoard);
    TAILQ_INIT(&device->leaving.list);
    TAILQ_INIT(&device->arrived.list);
    *domain = &device->domain;
    return 0;
}
