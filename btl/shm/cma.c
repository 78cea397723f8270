/* Put and get by cross-memory attach: the kernel copies between two processes. */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "btl/shm/shm.h"
#include "common/help.h"

void tern_shm_cma_enable(void)
{
    /* Yama would admit only this process's ancestors. Without Yama the call fails, harmlessly. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    atomic_store(&tern_shm.cma_allowed, true);
}

bool tern_shm_cma_reaches(tern_endpoint_t *super)
{
    return atomic_load_explicit(&tern_shm.cma_allowed, memory_order_relaxed) &&
           tern_shm_endpoint_of(super)->address.pid_namespace == tern_shm.address.pid_namespace;
}

/* The ranks of a node elect who speaks through a flag in the first one's segment. */
static bool is_first_to_tell(void)
{
    tern_segment_header_t *segment = tern_shm.segment;
    tern_shm_endpoint_t *first = tern_shm.endpoints[0];
    if (first) {
        tern_lock(&first->super.lock);
        tern_shm_attach(first);
        segment = first->segment;
        tern_unlock(&first->super.lock);
    }
    return !atomic_exchange(&segment->told_of_cma, true);
}

static TERN_COLD void on_failure(int error)
{
    /* These concern one buffer or a peer that is gone, not what the system allows. */
    if (error == EFAULT || error == ENOMEM || error == ESRCH)
        return;
    if (atomic_exchange(&tern_shm.cma_allowed, false) && is_first_to_tell())
        tern_notice("no-cma", tern_host_name(tern_host_self()), strerror(error));
}

tern_rma_outcome_t tern_shm_cma_perform(const tern_rma_t *rma)
{
    if (rma->kind == TERN_RMA_ATOMIC || !tern_shm_cma_reaches(rma->endpoint))
        return TERN_RMA_EMULATE;
    pid_t pid = tern_shm_endpoint_of(rma->endpoint)->address.pid;
    /* One call moves a little under 2 GiB at most. */
    for (size_t done = 0; done < rma->size;) {
        struct iovec local = {rma->local + done, rma->size - done};
        // NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it
        struct iovec remote = {(void *)(uintptr_t)(rma->remote + done), local.iov_len};
        ssize_t moved = rma->kind == TERN_RMA_PUT ? process_vm_writev(pid, &local, 1, &remote, 1, 0)
                                                  : process_vm_readv(pid, &local, 1, &remote, 1, 0);
        if (moved <= 0) {
            on_failure(moved < 0 ? errno : EFAULT);
            return TERN_RMA_EMULATE;
        }
        done += (size_t)moved;
    }
    tern_count_add(&tern_shm.cma_bytes, (int64_t)rma->size);
    return TERN_RMA_DONE;
}
