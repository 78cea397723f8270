/* libfabric's cache of registrations, and the memory monitor that a user may import for it. */
#include <sys/mman.h>
#include <unistd.h>

#include "test/ofi/strict.h"

enum { ENTRIES = 256 };

static struct fid_mem_monitor *imported;
static size_t users;
static bool has_other_user;

/* The monitor calls from any thread that frees memory, so nothing is allocated under the lock. */
static atomic_flag lock;
static struct entry {
    uintptr_t start, end;
} entries[ENTRIES];
static size_t next_entry;
static atomic_size_t invalidations;

static bool is_set(const char *variable, const char *value)
{
    const char *text = getenv(variable);
    return text && strcmp(text, value) == 0;
}

static bool has_monitor(void)
{
    return imported || !is_set("FI_MR_CACHE_MONITOR", "disabled");
}

static bool is_on(void)
{
    return has_monitor() && !is_set("FI_MR_CACHE_MAX_COUNT", "0");
}

static void notify(struct fid_mem_monitor *monitor, const void *base, size_t size)
{
    (void)monitor;
    while (atomic_flag_test_and_set(&lock))
        continue;
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++) {
        if (entry->start < (uintptr_t)base + size && (uintptr_t)base < entry->end) {
            *entry = (struct entry){0};
            invalidations += size != SIZE_MAX;
        }
    }
    atomic_flag_clear(&lock);
}

static bool holds(const void *base, size_t size)
{
    while (atomic_flag_test_and_set(&lock))
        continue;
    const struct entry *entry = entries;
    while (entry < entries + ENTRIES &&
           !(entry->start <= (uintptr_t)base && (uintptr_t)base + size <= entry->end))
        entry++;
    atomic_flag_clear(&lock);
    return entry < entries + ENTRIES &&
           (!imported || imported->export_ops->valid(imported, base, size));
}

bool cache_look_up(const void *base, size_t size)
{
    if (is_on() && holds(base, size))
        return true;
    if (!is_on() || (imported && imported->export_ops->subscribe(imported, base, size)))
        return false;
    size_t page = (size_t)getpagesize();
    while (atomic_flag_test_and_set(&lock))
        continue;
    entries[next_entry++ % ENTRIES] = (struct entry){
        (uintptr_t)base / page * page, ((uintptr_t)base + size - 1) / page * page + page};
    atomic_flag_clear(&lock);
    return false;
}

/* Whatever the monitor lets the cache keep must go with its pages. */
static void check_monitor(void)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    size_t size = (size_t)getpagesize();
    void *page = mmap(NULL, size, PROT_NONE, flags, -1, 0);
    cache_look_up(page, size);
    RULE(mmap(page, size, PROT_NONE, flags | MAP_FIXED, -1, 0) == page && !holds(page, size),
         "the cache keeps memory that has been replaced");
    cache_look_up(page, size);
    RULE(!munmap(page, size) && !holds(page, size), "the cache keeps memory that is unmapped");
}

bool cache_open(void)
{
    if (!has_monitor())
        return !strict.needs_monitor;
    const char *chosen = getenv("FI_MR_CACHE_MONITOR");
    RULE(imported || !is_on() || (chosen && strcmp(chosen, "memhooks") != 0),
         "libfabric's own monitor patches the calls that the host has patched");
    if (!imported)
        return true;
    if (!users++)
        imported->export_ops->start(imported);
    if (strict.other_user && !has_other_user) {
        has_other_user = true;
        users++;
    }
    check_monitor();
    return true;
}

size_t cache_close(void)
{
    if (imported && !--users) {
        notify(imported, NULL, SIZE_MAX);
        imported->export_ops->stop(imported);
    }
    return atomic_exchange(&invalidations, 0);
}

__attribute__((destructor)) static void check_at_exit(void)
{
    RULE(has_other_user || !imported, "the monitor is still imported when libfabric ends");
    if (has_other_user) {
        check_monitor();
        puts("tallies other_users=1");
    }
}

static int monitor_close(struct fid *fid)
{
    (void)fid;
    RULE(!users, "the monitor is closed while a cache uses it");
    imported = NULL;
    return 0;
}

static int import(struct fid *cache, struct fid *monitor, uint64_t flags)
{
    static struct fi_ops base = {.size = sizeof base, .close = monitor_close};
    static struct fi_ops_mem_notify calls = {.size = sizeof calls, .notify = notify};
    (void)cache;
    if (flags || monitor->fclass != FI_CLASS_MEM_MONITOR)
        return -FI_EINVAL;
    if (imported)
        return -FI_EBUSY;
    imported = (struct fid_mem_monitor *)monitor;
    imported->fid.ops = &base;
    imported->import_ops = &calls;
    return 0;
}

static int handle_close(struct fid *fid)
{
    free(fid);
    return 0;
}

EXPORTED int fi_open(uint32_t version, const char *name, void *attr, size_t attr_len,
                     uint64_t flags, struct fid **fid, void *context)
{
    static struct fi_ops calls = {.size = sizeof calls, .close = handle_close, .bind = import};
    (void)attr;
    if (strcmp(name, "mr_cache") != 0)
        return -FI_ENOSYS;
    if (version < FI_VERSION(1, 13) || attr_len || flags)
        return -FI_EINVAL;
    *fid = zeroed(sizeof **fid);
    **fid = (struct fid){FI_CLASS_MR_CACHE, context, &calls};
    return 0;
}
