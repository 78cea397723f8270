/* For ranks that stay outside MPI until a peer tells them, with a signal, that they may return. */
#pragma once

#include <signal.h>
#include <unistd.h>

#include "test/support/harness.h"

/* Real-time signals are queued, so none is lost behind another. */
static inline sigset_t absence_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    return signals;
}

/* This comes before Open MPI starts its threads, which inherit the mask. */
static inline void absence_prepare(void)
{
    sigset_t signals = absence_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

static inline int pid_of(int owner)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, owner, MPI_COMM_WORLD);
    return pid;
}

static inline void send_signal(int pid)
{
    EXPECT(!kill(pid, SIGRTMIN), "a signal for process %d", pid);
}

static inline void await_signal(void)
{
    sigset_t signals = absence_signals();
    sigwait(&signals, &(int){0});
}
