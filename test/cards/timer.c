/* The thread that does what was put off, whether or not the process makes calls. */
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#include "test/cards/card.h"

enum { MILLION = 1000000 };

static sem_t bell;
static int64_t next = NEVER;
static bool is_started, is_stopped;

int64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * MILLION + now.tv_nsec / 1000;
}

static int64_t tend(void)
{
    HOLD_FABRIC();
    if (is_stopped)
        return NEVER;
    if (next <= microseconds()) {
        next = NEVER;
        sends_tend();
        datagrams_tend();
        sockets_tend();
    }
    return next;
}

static void *run(void *unused)
{
    for (;;) {
        int64_t time = tend();
        if (time == NEVER)
            sem_wait(&bell);
        else
            sem_clockwait(&bell, CLOCK_MONOTONIC,
                          &(struct timespec){time / MILLION, time % MILLION * 1000});
    }
    return unused;
}

static void start(void)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_t thread;
    sem_init(&bell, 0, 0);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (pthread_create(&thread, NULL, run, NULL))
        give_up("its thread does not start");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_detach(thread);
    is_started = true;
}

void timer_wake_at(int64_t time)
{
    if (!is_started)
        start();
    if (time < next) {
        next = time;
        sem_post(&bell);
    }
}

void timer_stop(void)
{
    is_stopped = true;
}
