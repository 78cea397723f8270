/* cli_without_sharing cma|segments|membarrier PROGRAM...: runs it as a strict container would, with
 * cross-memory attach, System V segments or membarrier refused. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **words)
{
    if (count < 3)
        return 2;
    int is_cma = strcmp(words[1], "cma") == 0;
    unsigned other = strcmp(words[1], "segments") == 0 ? SYS_shmget : SYS_membarrier;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, is_cma ? SYS_process_vm_readv : other, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, is_cma ? SYS_process_vm_writev : other, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
        !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        execvp(words[2], &words[2]);
    perror(words[0]);
    return 1;
}
