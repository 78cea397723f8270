/* Put and get by cross-memory attach: the kernel copies between two processes. */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "btl/shm/shm.h"

void tern_shm_cma_enable(void)
{
    /* Yama would admit only this process's ancestors. Without Yama the call fails, harmlessly. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    atomic_store(&tern_shm.cma_allowed, true);
}

bool tern_shm_cma_reaches(tern_endpoint_t *super)
{
    return atomic_load_explicit(&tern_shm.cma_allowed, memory_order_relaxed) &&
           atomic_load_explicit(&tern_shm_endpoint_of(super)->pid_proof, memory_order_relaxed) !=
               TERN_PID_FOREIGN;
}

static tern_availability_t refusal(const char *cause)
{
    return tern_availability(
        TERN_FAULTY,
        "Allow process_vm_readv and process_vm_writev (kernel.yama.ptrace_scope at "
        "most 1, and the container's seccomp profile), or set btl_tern_shm_cma=false.",
        "cross-memory attach is refused (%s)", cause);
}

static TERN_COLD void on_failure(int error)
{
    /* These concern one buffer or a peer that is gone, not what the system allows. */
    if (error == EFAULT || error == ENOMEM || error == ESRCH)
        return;
    tern_availability_t availability = refusal(strerror(error));
    if (atomic_exchange(&tern_shm.cma_allowed, false))
        tern_btl_slow_path(&mca_btl_tern_shm_component, "cma",
                           "large messages are copied twice instead of once: on %s, %s. %s",
                           tern_host_name(tern_host_self()), availability.cause,
                           availability.remedy);
}

/* Returns zero or the error. */
static int transfer(pid_t pid, const tern_rma_t *rma)
{
    /* One call moves a little under 2 GiB at most. */
    for (size_t done = 0; done < rma->size;) {
        struct iovec local = {rma->local + done, rma->size - done};
        // NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it
        struct iovec remote = {(void *)(uintptr_t)(rma->remote + done), local.iov_len};
        ssize_t moved = rma->kind == TERN_RMA_PUT ? process_vm_writev(pid, &local, 1, &remote, 1, 0)
                                                  : process_vm_readv(pid, &local, 1, &remote, 1, 0);
        if (moved <= 0)
            return moved < 0 ? errno : EFAULT;
        done += (size_t)moved;
    }
    return 0;
}

/* In another namespace the number may be a stranger's, or this process's own. So the peer's token
 * is read before anything else. Returns zero or the error. */
static TERN_COLD int prove_pid(tern_shm_endpoint_t *endpoint)
{
    const tern_shm_address_t *address = &endpoint->address;
    uint64_t own_namespace = tern_shm.address.pid_namespace, token = 0;
    bool are_known = own_namespace && address->pid_namespace;
    int error = are_known && own_namespace != address->pid_namespace
                    ? ESRCH
                    : transfer((pid_t)address->pid, &(tern_rma_t){.kind = TERN_RMA_GET,
                                                                  .local = (char *)&token,
                                                                  .remote = address->token_address,
                                                                  .size = sizeof token});
    bool is_proved = !error && token == address->segment.token;
    atomic_store(&endpoint->pid_proof, is_proved ? TERN_PID_PROVED : TERN_PID_FOREIGN);
    if (is_proved)
        return 0;
    /* A refusal that may concern a stranger says nothing about what the system allows. */
    return error && are_known ? error : ESRCH;
}

tern_rma_outcome_t tern_shm_cma_perform(const tern_rma_t *rma)
{
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(rma->endpoint);
    int error = atomic_load(&endpoint->pid_proof) == TERN_PID_PROVED ? 0 : prove_pid(endpoint);
    if (!error)
        error = transfer((pid_t)endpoint->address.pid, rma);
    if (error) {
        on_failure(error);
        return TERN_RMA_EMULATE;
    }
    tern_count_add(&tern_shm.cma_bytes, (int64_t)rma->size);
    return TERN_RMA_DONE;
}

/* A child has no more rights over its parent than one rank over another. */
tern_availability_t tern_shm_cma_try(void)
{
    tern_shm_cma_enable();
    pid_t child = fork();
    if (child == 0) {
        char byte = 0;
        tern_rma_t rma = {
            .kind = TERN_RMA_GET, .local = &byte, .remote = (uintptr_t)&byte, .size = 1};
        int error = transfer(getppid(), &rma);
        rma.kind = TERN_RMA_PUT;
        _exit(error ? error : transfer(getppid(), &rma));
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return tern_availability(TERN_FAULTY, "Raise the limit on processes (ulimit -u).",
                                 "it cannot be tried (%s)", strerror(errno));
    if (!status)
        return (tern_availability_t){.state = TERN_AVAILABLE};
    return refusal(WIFEXITED(status) ? strerror(WEXITSTATUS(status)) : strsignal(WTERMSIG(status)));
}
