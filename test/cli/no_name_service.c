/* Preloaded, it makes mpirun look like srun, whose PMIx server cannot publish or look up. */
#include <pmix.h>

// NOLINTNEXTLINE(readability-non-const-parameter): as PMIx declares it
pmix_status_t PMIx_Lookup_nb(char **keys, const pmix_info_t info[], size_t ninfo,
                             pmix_lookup_cbfunc_t cbfunc, void *cbdata)
{
    (void)keys, (void)info, (void)ninfo;
    cbfunc(PMIX_ERR_NOT_SUPPORTED, NULL, 0, cbdata);
    return PMIX_SUCCESS;
}
