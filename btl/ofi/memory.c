/* Registration of memory. */
#include <errno.h>

#include "btl/ofi/ofi.h"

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

bool tern_ofi_register_memory(tern_btl_t *btl, void *base, size_t size, bool writable,
                              tern_registration_t *registration)
{
    tern_ofi_rail_t *rail = tern_ofi_rail_of(btl);
    uint64_t access = FI_WRITE | FI_REMOTE_READ | (writable ? FI_READ | FI_REMOTE_WRITE : 0);
    struct fid_mr *region;
    tern_lock(&rail->lock);
    int error = tern_ofi_register(rail, base, size, access, &region);
    if (!error) {
        registration->region = region;
        registration->descriptor = fi_mr_desc(region);
        registration->device = (tern_device_key_t){
            .key = fi_mr_key(region),
            .origin = tern_ofi_needs(rail, FI_MR_VIRT_ADDR) ? 0 : (uintptr_t)base};
    }
    tern_unlock(&rail->lock);
    errno = -error;
    return !error;
}

void tern_ofi_deregister_memory(tern_btl_t *btl, tern_registration_t *registration)
{
    tern_ofi_rail_t *rail = tern_ofi_rail_of(btl);
    tern_lock(&rail->lock);
    fi_close(registration->region);
    tern_unlock(&rail->lock);
}
