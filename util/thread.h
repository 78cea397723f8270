/* Threads of tern's own. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns zero or the error. The application's signals are for its own threads, so this one blocks
 * them, except for the faults, which would then kill in silence. */
static inline int tern_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* From Linux 6.12, a thread with a shorter slice takes the core as soon as it wakes. It would
 * otherwise wait for the end of a computing rank's slice. Older kernels ignore the request. */
static inline void tern_thread_prefer_short_slices(void)
{
    /* This is the kernel's sched_attr, which the C library declares only from 2.41. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0);
    attributes.runtime = 500000; /* nanoseconds */
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
