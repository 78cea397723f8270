#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "btl/verbs/verbs.h"
#include "util/clock.h"
#include "util/memory.h"

enum { ROUND_MILLISECONDS = 1000 };

tern_verbs_visit_t *tern_verbs_doorman_admit(tern_verbs_doorman_t *doorman, const tern_call_t *call,
                                             struct rdma_cm_id *id)
{
    tern_verbs_visit_t *visit = tern_malloc(sizeof *visit);
    *visit = (tern_verbs_visit_t){.call = *call, .id = id, .time = tern_now()};
    pthread_mutex_lock(&doorman->lock);
    tern_slot_t *slot = tern_table_claim(&doorman->visits, call->caller_secret + call->kind);
    tern_verbs_visit_t *replaced = slot->value;
    slot->value = visit;
    atomic_store(&doorman->has_visits, true);
    pthread_mutex_unlock(&doorman->lock);
    return replaced;
}

tern_fifo_t tern_verbs_doorman_visits(tern_verbs_doorman_t *doorman, int64_t until)
{
    tern_fifo_t taken = {0};
    pthread_mutex_lock(&doorman->lock);
    tern_table_t all = doorman->visits;
    doorman->visits = (tern_table_t){0};
    for (size_t at = 0; at < all.capacity; at++) {
        tern_verbs_visit_t *visit = all.slots[at].value;
        if (visit && visit->time <= until)
            tern_fifo_push(&taken, &visit->link);
        else if (visit)
            tern_table_claim(&doorman->visits, all.slots[at].key)->value = visit;
    }
    atomic_store(&doorman->has_visits, doorman->visits.count != 0);
    pthread_mutex_unlock(&doorman->lock);
    tern_table_destruct(&all);
    return taken;
}

static void *keep_door(void *argument)
{
    tern_verbs_rail_t *rail = argument;
    const tern_verbs_method_t *method = tern_verbs_method(rail);
    struct pollfd watched[] = {{.fd = rail->doorman.stop, .events = POLLIN},
                               {.fd = method->descriptor(rail), .events = POLLIN}};
    while (!watched[0].revents) {
        method->take_calls(rail);
        poll(watched, TERN_COUNT_OF(watched),
             atomic_load(&rail->doorman.has_visits) ? ROUND_MILLISECONDS : -1);
    }
    return NULL;
}

const char *tern_verbs_doorman_start(tern_verbs_rail_t *rail)
{
    tern_verbs_doorman_t *doorman = &rail->doorman;
    doorman->stop = eventfd(0, EFD_CLOEXEC);
    if (doorman->stop < 0)
        return "eventfd";
    pthread_mutex_init(&doorman->lock, NULL);
    /* The application's signals are for its own threads. A blocked fault would kill in silence. */
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = pthread_create(&doorman->thread, NULL, keep_door, rail);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    doorman->is_running = !error;
    if (error)
        close(doorman->stop);
    errno = error;
    return error ? "pthread_create" : NULL;
}

void tern_verbs_doorman_stop(tern_verbs_rail_t *rail)
{
    tern_verbs_doorman_t *doorman = &rail->doorman;
    if (!doorman->is_running)
        return;
    eventfd_write(doorman->stop, 1);
    pthread_join(doorman->thread, NULL);
    close(doorman->stop);
    tern_fifo_t visits = tern_verbs_doorman_visits(doorman, INT64_MAX);
    for (tern_verbs_visit_t *visit; (visit = tern_fifo_pop(&visits)); free(visit))
        tern_verbs_method(rail)->answer(NULL, visit);
    pthread_mutex_destroy(&doorman->lock);
}
