/* Another user of the real libfabric in an MPI process, which finds a memory monitor in place. */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include "test/support/harness.h"

static bool has_host_imported;

/* In 4.1 the host's code for libfabric is a library of its own. */
static int call_host(const char *name)
{
    if (!dlsym(RTLD_DEFAULT, name))
        dlopen("libmca_common_ofi.so", RTLD_NOW | RTLD_GLOBAL);
    int (*function)(void) = dlsym(RTLD_DEFAULT, name);
    EXPECT(function, "the host has no %s", name);
    return function();
}

/* With HOST_IMPORTS_FIRST, this plays a component of the host's that opens just before tern's. */
__attribute__((visibility("default"))) int fi_open(uint32_t version, const char *name, void *attr,
                                                   size_t attr_len, uint64_t flags,
                                                   struct fid **fid, void *context)
{
    if (getenv("HOST_IMPORTS_FIRST") && !has_host_imported) {
        has_host_imported = true;
        EXPECT(!call_host("opal_common_ofi_open") &&
                   !call_host("opal_common_ofi_export_memory_monitor"),
               "the host imports no monitor");
    }
    return ((__typeof__(fi_open) *)dlsym(RTLD_NEXT, "fi_open"))(version, name, attr, attr_len,
                                                                flags, fid, context);
}

static void finds_a_monitor(void)
{
    static struct fi_ops_mem_monitor calls = {.size = sizeof calls};
    static struct fid_mem_monitor own = {.fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &calls};
    EXPECT(has_host_imported == !!getenv("HOST_IMPORTS_FIRST"), "tern has not called fi_open");
    if (has_host_imported)
        call_host("opal_common_ofi_close");
    struct fid *cache;
    EXPECT(!fi_open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL), "no cache");
    int result = fi_import_fid(cache, &own.fid, 0);
    EXPECT(result == -FI_EBUSY, "importing another monitor gives %d", result);
    fi_close(cache);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"finds_a_monitor", finds_a_monitor}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
