/* Tells libfabric's caches of registrations what the host's hooks hear of unmapped memory.
 *
 * libfabric's own monitor patches the same calls as the host, and only one of the two would hear.
 * An imported monitor serves every user of libfabric in the process, and libfabric cannot go back
 * to its own. So this one outlasts MPI, and lets nothing be cached while the hooks are closed. */
#include "btl/ofi/ofi.h"
#include "host/memory_hooks.h"

/* These two last as long as the process, and the others as long as an MPI session. */
static atomic_bool is_imported, is_started;
static atomic_bool is_listening; /* the hooks report every release */
static bool has_hooks, has_monitor_of_host;

static int start(struct fid_mem_monitor *monitor)
{
    (void)monitor;
    is_started = true;
    return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
    (void)monitor;
    is_started = false;
}

/* The hooks report all memory. On an error, libfabric uses the registration and does not keep it.
 */
static int subscribe(struct fid_mem_monitor *monitor, const void *base, size_t size)
{
    (void)monitor, (void)base, (void)size;
    return is_listening ? 0 : -FI_ENOSYS;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *base, size_t size)
{
    (void)monitor, (void)base, (void)size;
}

static bool is_valid(struct fid_mem_monitor *monitor, const void *base, size_t size)
{
    (void)monitor, (void)base, (void)size;
    return is_listening;
}

static struct fi_ops_mem_monitor calls = {.size = sizeof calls,
                                          .start = start,
                                          .stop = stop,
                                          .subscribe = subscribe,
                                          .unsubscribe = unsubscribe,
                                          .valid = is_valid};
static struct fid_mem_monitor shared = {.fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &calls};

TERN_RELEASE_HOOK static void on_release(void *base, size_t size)
{
    if (is_started)
        shared.import_ops->notify(&shared, base, size);
}

/* A debug build of libfabric insists on this, and any build would crash if a cache were open. */
static void withdraw(void)
{
    if (!is_started)
        fi_close(&shared.fid);
}

static void import(void)
{
    struct fid *cache;
    if (tern_libfabric.open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL))
        return;
    int error = fi_import_fid(cache, &shared.fid, 0);
    fi_close(cache);
    is_imported = !error;
    if (is_imported)
        atexit(withdraw);
    else if (error == -FI_EBUSY)
        has_monitor_of_host = tern_host_ofi_monitor_retain();
}

/* The other monitors patch nothing, so the user may have them. */
static bool is_wanted(void)
{
    const char *name = getenv("FI_MR_CACHE_MONITOR");
    return !name || !*name || strcmp(name, "memhooks") == 0;
}

void tern_ofi_monitor_open(void)
{
    if (has_hooks || !is_wanted())
        return;
    has_hooks = tern_host_hooks_open(on_release);
    /* Where the host patches nothing, libfabric's own monitor has no rival. */
    if (!has_hooks || !tern_host_hooks_hear_of(false))
        return;
    tern_host_hooks_watch_remapping();
    is_listening = tern_host_hooks_hear_of(true);
    if (!is_imported)
        import();
}

void tern_ofi_monitor_close(void)
{
    is_listening = false;
    if (is_started)
        shared.import_ops->notify(&shared, NULL, SIZE_MAX);
    if (has_monitor_of_host)
        tern_host_ofi_monitor_release();
    if (has_hooks)
        tern_host_hooks_close();
    has_hooks = has_monitor_of_host = false;
}
