/* The domain, which one thread at a time may enter, and its address vector. */
#include <sched.h>
#include <stdarg.h>
#include <time.h>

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

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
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
    *addresses = device->first_address + device->peer_count++;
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
    static struct fi_ops base = {.size = sizeof base, .close = av_close};
    static struct fi_ops_av calls = {.size = sizeof calls, .insert = av_insert};
    ENTER(DEVICE_OF(domain, domain));
    if (strict.one_av_type && attr->type != strict.av_type)
        return -FI_EINVAL;
    device->first_address = attr->type == FI_AV_MAP ? MAP_ADDRESSES : 0;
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
    if (strict.cache)
        device->tally.invalidations = cache_close();
#define TALLY_FORMAT(name) " " #name "=%zu"
#define TALLY_VALUE(name) , device->tally.name
    printf("tallies domains=1 on_%s=1" TALLIES(TALLY_FORMAT) "\n",
           device->profile->name TALLIES(TALLY_VALUE));
    fflush(stdout);
    return 0;
}

/* cxi has commands for the mode of matching, and for the size of the buffers that software needs.
 */
static int domain_control(struct fid *fid, int command, void *argument)
{
    enum { FIRST = -(0xccc << 16), SET_MATCH_MODE = FIRST + 10, SET_BUFFER_SIZE = FIRST + 12 };
    ENTER(DEVICE_OF(fid, domain));
    if (!strict.match_mode_option || (command != SET_MATCH_MODE && command != SET_BUFFER_SIZE))
        return -FI_EINVAL;
    RULE(!device->ep.ops, "the domain's matching is changed after it has an endpoint");
    if (command == SET_MATCH_MODE)
        device->matches_in_software = strcmp(argument, "hardware") != 0;
    return 0;
}

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                void *context)
{
    (void)fabric;
    static struct fi_ops base = {
        .size = sizeof base, .close = domain_close, .control = domain_control};
    static struct fi_ops_domain calls = {
        .size = sizeof calls, .av_open = av_open, .cq_open = queue_open, .endpoint = endpoint_open};
    if (strict.cache && !cache_open())
        return -FI_ENOMEM;
    const char *match_mode = getenv("FI_CXI_RX_MATCH_MODE");
    device_t *device = zeroed(sizeof *device);
    device->profile = profile_named(info->fabric_attr->name);
    device->api_version = info->fabric_attr->api_version;
    device->matches_in_software = match_mode && strcmp(match_mode, "hardware") != 0;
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
