/* Two ranks that forbid themselves cross-memory attach. REFUSE_AT_START and REFUSE_MIDWAY list the
 * ranks that do so, as digits. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "test/support/tallies.h"

static unsigned long long granted_calls, refused_calls;

static ssize_t tally(long result)
{
    ++*(result < 0 ? &refused_calls : &granted_calls);
    return result;
}

/* These two take the place of the C library's, in order to count. */
__attribute__((visibility("default"))) ssize_t
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                 const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    return tally(
        syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags));
}

__attribute__((visibility("default"))) ssize_t
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
process_vm_writev(pid_t pid, const struct iovec *local, unsigned long local_count,
                  const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    return tally(
        syscall(SYS_process_vm_writev, pid, local, local_count, remote, remote_count, flags));
}

static void refuse_if_listed_in(const char *variable)
{
    const char *list = getenv(variable), *own_rank = getenv("OMPI_COMM_WORLD_RANK");
    if (!list || !own_rank || !strstr(list, own_rank))
        return;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
               !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter),
           "%s", strerror(errno));
}

static void exchange(void)
{
    static const int sizes[] = {1000003, 70001, 2097152, 300007};
    for (int round = 0; round < 6; round++) {
        if (round == 2)
            refuse_if_listed_in("REFUSE_MIDWAY");
        transfer(round % 2, sizes, COUNT_OF(sizes), round / 2 % 2);
    }
    print_sum("granted_calls", granted_calls);
    print_sum("refused_calls", refused_calls);
}

/* Tells whether this system allows the ranks to attach, without tern's help. */
static void probe_system(void)
{
    long own[] = {getpid(), (long)own}, other[2], copy;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    MPI_Sendrecv(own, 2, MPI_LONG, 1 - rank, 0, other, 2, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it
    struct iovec local = {&copy, sizeof copy}, remote = {(void *)other[1], sizeof copy};
    print_sum("refused_calls", process_vm_readv((pid_t)other[0], &local, 1, &remote, 1, 0) < 0);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"open_tallies", open_tallies},
                                        {"exchange", exchange},
                                        {"probe_system", probe_system},
                                        {"print_tallies", print_tallies},
                                        {0}};
    refuse_if_listed_in("REFUSE_AT_START");
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
