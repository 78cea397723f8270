/* Preloaded, it makes mpirun look like srun, whose PMIx server cannot publish or look up. A host
 * need not have PMIx's headers, so the calls are declared in plain types. */
#include <stddef.h>

enum { PMIX_SUCCESS = 0, PMIX_ERR_NOT_SUPPORTED = -47 };

__attribute__((visibility("default"))) int
PMIx_Lookup_nb(const void *keys, const void *info, size_t info_count,
               void (*callback)(int status, void *found, size_t count, void *data), void *data)
{
    (void)keys, (void)info, (void)info_count;
    callback(PMIX_ERR_NOT_SUPPORTED, NULL, 0, data);
    return PMIX_SUCCESS;
}

__attribute__((visibility("default"))) int PMIx_Lookup(void *wanted, size_t count, const void *info,
                                                       size_t info_count)
{
    (void)wanted, (void)count, (void)info, (void)info_count;
    return PMIX_ERR_NOT_SUPPORTED;
}
