/* Connects a transport's registration of memory to the host's cache. */
#include "btl/common/cache.h"

#include <errno.h>
#include <sys/resource.h>

#include "host/memory_hooks.h"

/* Tells whether the memory would be refused even with nothing else registered. */
static bool is_hopeless(int error, size_t size)
{
    struct rlimit limit;
    return error == EFAULT || error == EOPNOTSUPP || error == EINVAL ||
           (error == ENOMEM && !getrlimit(RLIMIT_MEMLOCK, &limit) && size > limit.rlim_cur);
}

static int on_register(void *data, void *base, size_t size, mca_rcache_base_registration_t *super)
{
    tern_btl_t *btl = data;
    /* Asking to write would fail for a send buffer in read-only memory. */
    bool writable = super->access_flags & ~MCA_RCACHE_ACCESS_REMOTE_READ;
    errno = 0;
    if (btl->register_memory(btl, base, size, writable, (tern_registration_t *)super))
        return OPAL_SUCCESS;
    /* The second code has the cache evict an idle registration and try again, until none is left.
     */
    return is_hopeless(errno, size) ? OPAL_ERROR : OPAL_ERR_OUT_OF_RESOURCE;
}

static int on_deregister(void *data, mca_rcache_base_registration_t *super)
{
    tern_btl_t *btl = data;
    btl->deregister_memory(btl, (tern_registration_t *)super);
    return OPAL_SUCCESS;
}

bool tern_cache_open(tern_btl_t *btl)
{
    /* Caches of one name share their registrations. */
    char name[32];
    snprintf(name, sizeof name, "tern.%p", (void *)btl);
    mca_rcache_base_resources_t resources = {.cache_name = name,
                                             .reg_data = btl,
                                             .sizeof_reg = sizeof(tern_registration_t),
                                             .register_mem = on_register,
                                             .deregister_mem = on_deregister};
    btl->cache = tern_host_cache_create(btl, &resources);
    if (btl->cache)
        tern_host_hooks_watch_remapping();
    return btl->cache;
}

void tern_cache_close(tern_btl_t *btl)
{
    if (btl->cache)
        mca_rcache_base_module_destroy(btl->cache);
    btl->cache = NULL;
}

bool tern_cache_evict(tern_btl_t *btl)
{
    return btl->cache && btl->cache->rcache_evict(btl->cache);
}

bool tern_cache_pin(tern_btl_t *btl, mca_btl_base_registration_handle_t *region, uint32_t access)
{
    mca_rcache_base_registration_t *super;
    if (!btl->cache || !region->size ||
        btl->cache->rcache_register(btl->cache, region->base, region->size, 0,
                                    (int32_t)(access & MCA_BTL_REG_FLAG_ACCESS_ANY),
                                    &super) != OPAL_SUCCESS)
        return false;
    region->pinned = (tern_registration_t *)super;
    region->device = region->pinned->device;
    return true;
}

void tern_cache_unpin(tern_btl_t *btl, mca_btl_base_registration_handle_t *region)
{
    if (region->pinned)
        btl->cache->rcache_deregister(btl->cache, &region->pinned->super);
}
