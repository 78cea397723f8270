/* Threads of tern's own. */
#pragma once

#include <pthread.h>
#include <signal.h>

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
