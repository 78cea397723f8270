/* Registration of memory, cached by the host, which hears when memory is unmapped. */
#include "btl/ofi/ofi.h"

typedef struct registration {
    mca_rcache_base_registration_t super;
    struct fid_mr *region;
    void *descriptor;
    uint64_t key;
} registration_t;

/* The rail is locked, or not yet in use. */
int tern_ofi_register(tern_ofi_rail_t *rail, void *base, size_t size, uint64_t access,
                      struct fid_mr **region)
{
    size_t key_size = rail->info->domain_attr->mr_key_size;
    uint64_t mask = key_size && key_size < 8 ? ((uint64_t)1 << 8 * key_size) - 1 : UINT64_MAX;
    int error = -FI_ENOKEY;
    /* Short keys wrap, and may then meet one that is still in use. */
    for (int attempt = 0; error == -FI_ENOKEY && attempt < 1024; attempt++) {
        uint64_t key = tern_ofi_needs(rail, FI_MR_PROV_KEY) ? 0 : ++rail->last_key & mask;
        error = fi_mr_reg(rail->domain, base, size, access, 0, key, 0, region, NULL);
    }
    if (!error && tern_ofi_needs(rail, FI_MR_ENDPOINT)) {
        error = fi_mr_bind(*region, &rail->endpoint->fid, 0);
        if (!error)
            error = fi_mr_enable(*region);
        if (error)
            fi_close(&(*region)->fid);
    }
    if (error)
        *region = NULL;
    return error;
}

static int on_register(void *data, void *base, size_t size, mca_rcache_base_registration_t *super)
{
    tern_ofi_rail_t *rail = data;
    registration_t *registration = (registration_t *)super;
    /* Asking to write would fail for a send buffer in read-only memory. */
    bool writable = super->access_flags & ~MCA_RCACHE_ACCESS_REMOTE_READ;
    uint64_t access = FI_WRITE | FI_REMOTE_READ | (writable ? FI_READ | FI_REMOTE_WRITE : 0);
    tern_lock(&rail->lock);
    int error = tern_ofi_register(rail, base, size, access, &registration->region);
    if (!error) {
        registration->descriptor = fi_mr_desc(registration->region);
        registration->key = fi_mr_key(registration->region);
    }
    tern_unlock(&rail->lock);
    /* This code has the cache evict an idle registration and try again. */
    return error ? OPAL_ERR_OUT_OF_RESOURCE : OPAL_SUCCESS;
}

static int on_deregister(void *data, mca_rcache_base_registration_t *super)
{
    tern_ofi_rail_t *rail = data;
    tern_lock(&rail->lock);
    fi_close(&((registration_t *)super)->region->fid);
    tern_unlock(&rail->lock);
    return OPAL_SUCCESS;
}

bool tern_ofi_cache_open(tern_ofi_rail_t *rail)
{
    char name[32];
    snprintf(name, sizeof name, "tern_ofi.%zu", rail->index);
    mca_rcache_base_resources_t resources = {.cache_name = name,
                                             .reg_data = rail,
                                             .sizeof_reg = sizeof(registration_t),
                                             .register_mem = on_register,
                                             .deregister_mem = on_deregister};
    rail->cache = mca_rcache_base_module_create("grdma", rail, &resources);
    return rail->cache;
}

bool tern_ofi_pin(tern_btl_t *btl, mca_btl_base_registration_handle_t *region, uint32_t access)
{
    tern_ofi_rail_t *rail = tern_ofi_rail_of(btl);
    if (!rail->cache || !region->size)
        return true;
    mca_rcache_base_registration_t *super;
    if (rail->cache->rcache_register(rail->cache, region->base, region->size, 0,
                                     (int32_t)(access & MCA_BTL_REG_FLAG_ACCESS_ANY),
                                     &super) != OPAL_SUCCESS)
        return false;
    region->pinned = super;
    region->device = (tern_device_key_t){
        .key = ((registration_t *)super)->key,
        .origin = tern_ofi_needs(rail, FI_MR_VIRT_ADDR) ? 0 : (uintptr_t)super->base};
    return true;
}

void tern_ofi_unpin(tern_btl_t *btl, mca_btl_base_registration_handle_t *region)
{
    mca_rcache_base_module_t *cache = tern_ofi_rail_of(btl)->cache;
    if (region->pinned)
        cache->rcache_deregister(cache, region->pinned);
}

void *tern_ofi_descriptor_of(const mca_btl_base_registration_handle_t *region)
{
    return region && region->pinned ? ((registration_t *)region->pinned)->descriptor : NULL;
}
