/* Another user of the real libfabric in an MPI process, which finds a memory monitor in place. */
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include "test/support/harness.h"

static void finds_a_monitor(void)
{
    static struct fi_ops_mem_monitor calls = {.size = sizeof calls};
    static struct fid_mem_monitor own = {.fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &calls};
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
