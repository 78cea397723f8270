/* Polls the networks' descriptors once for each time that it is armed. It calls no BTL and nothing
 * of the host's, and is in no descriptor's wait queue while the application serves the traffic. */
#include "pml/engine/watcher.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>

#include "pml/engine/networks.h"
#include "util/thread.h"

static struct watcher {
    /* A sleeper that sets this posts the semaphore, and the thread clears it before it rings. */
    atomic_bool is_armed;
    sem_t armings;
    atomic_uint rings;
    /* These belong to the sleeper that has set `is_armed`. */
    bool is_running;
    pthread_t thread;
    int stop; /* an eventfd */
} watcher;

static void *watch(void *unused)
{
    struct pollfd watched[1 + TERN_MAX_TRANSPORTS] = {{.fd = watcher.stop, .events = POLLIN}};
    size_t count = 1;
    for (size_t i = 0; i < tern_transports.network_count; i++)
        if (tern_transports.networks[i].descriptor >= 0)
            watched[count++] =
                (struct pollfd){.fd = tern_transports.networks[i].descriptor, .events = POLLIN};
    while (!watched[0].revents) {
        if (sem_wait(&watcher.armings))
            continue;
        poll(watched, count, -1);
        atomic_fetch_add(&watcher.rings, 1);
        /* A sleeper that has found this still set has armed the doorbell before, and is woken. */
        atomic_store(&watcher.is_armed, false);
        uint32_t word = atomic_load(&tern_transports.doorbell->word);
        if (word & 1)
            tern_doorbell_wake(tern_transports.doorbell, word);
    }
    return unused;
}

static TERN_COLD bool start(void)
{
    watcher.stop = eventfd(0, EFD_CLOEXEC);
    if (watcher.stop < 0)
        return false;
    sem_init(&watcher.armings, 0, 0);
    watcher.is_running = !tern_thread_start(&watcher.thread, watch, NULL);
    if (!watcher.is_running)
        close(watcher.stop);
    return watcher.is_running;
}

bool tern_watcher_arm(void)
{
    if (!tern_transports_need_networks())
        return true;
    if (!tern_networks_arm())
        return false;
    bool has_descriptor = false;
    for (size_t i = 0; i < tern_transports.network_count; i++)
        has_descriptor |= tern_transports.networks[i].descriptor >= 0;
    if (!has_descriptor || atomic_exchange(&watcher.is_armed, true))
        return true;
    if (!watcher.is_running && !start()) {
        atomic_store(&tern_transports.never_sleep, true);
        return false;
    }
    sem_post(&watcher.armings);
    return true;
}

bool tern_watcher_hears_networks(void)
{
    bool hears_all = tern_transports_need_networks();
    for (size_t i = 0; i < tern_transports.network_count; i++)
        hears_all &= tern_transports.networks[i].descriptor >= 0;
    return hears_all;
}

unsigned tern_watcher_rings(void)
{
    return atomic_load_explicit(&watcher.rings, memory_order_relaxed);
}

void tern_watcher_stop(void)
{
    if (watcher.is_running) {
        eventfd_write(watcher.stop, 1);
        sem_post(&watcher.armings);
        pthread_join(watcher.thread, NULL);
        sem_destroy(&watcher.armings);
        close(watcher.stop);
    }
    watcher = (struct watcher){0};
}
