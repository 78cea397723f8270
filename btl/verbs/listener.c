/* Runs the thread that takes connection requests. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "btl/verbs/verbs.h"
#include "util/clock.h"
#include "util/memory.h"

enum { ROUND_MILLISECONDS = 1000 };

tern_verbs_request_t *tern_verbs_listener_add(tern_verbs_listener_t *listener,
                                              const tern_cm_message_t *message,
                                              struct rdma_cm_id *id)
{
    tern_verbs_request_t *request = tern_malloc(sizeof *request);
    *request = (tern_verbs_request_t){.message = *message, .id = id, .time = tern_now()};
    pthread_mutex_lock(&listener->lock);
    tern_slot_t *slot =
        tern_table_claim(&listener->requests, message->sender_secret + message->kind);
    tern_verbs_request_t *replaced = slot->value;
    slot->value = request;
    atomic_store(&listener->has_requests, true);
    pthread_mutex_unlock(&listener->lock);
    return replaced;
}

tern_fifo_t tern_verbs_listener_take(tern_verbs_listener_t *listener, int64_t until)
{
    tern_fifo_t taken = {0};
    pthread_mutex_lock(&listener->lock);
    tern_table_t all = listener->requests;
    listener->requests = (tern_table_t){0};
    for (size_t at = 0; at < all.capacity; at++) {
        tern_verbs_request_t *request = all.slots[at].value;
        if (request && request->time <= until)
            tern_fifo_push(&taken, &request->link);
        else if (request)
            tern_table_claim(&listener->requests, all.slots[at].key)->value = request;
    }
    atomic_store(&listener->has_requests, listener->requests.count != 0);
    pthread_mutex_unlock(&listener->lock);
    tern_table_destruct(&all);
    return taken;
}

static void *listen_for_requests(void *argument)
{
    tern_verbs_rail_t *rail = argument;
    const tern_verbs_method_t *method = tern_verbs_method(rail);
    struct pollfd watched[] = {{.fd = rail->listener.stop, .events = POLLIN},
                               {.fd = method->descriptor(rail), .events = POLLIN}};
    while (!watched[0].revents) {
        method->take_requests(rail);
        poll(watched, TERN_COUNT_OF(watched),
             atomic_load(&rail->listener.has_requests) ? ROUND_MILLISECONDS : -1);
    }
    return NULL;
}

const char *tern_verbs_listener_start(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_t *listener = &rail->listener;
    listener->stop = eventfd(0, EFD_CLOEXEC);
    if (listener->stop < 0)
        return "eventfd";
    pthread_mutex_init(&listener->lock, NULL);
    /* The application's signals are for its own threads. A blocked fault would kill in silence. */
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = pthread_create(&listener->thread, NULL, listen_for_requests, rail);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    listener->is_running = !error;
    if (error)
        close(listener->stop);
    errno = error;
    return error ? "pthread_create" : NULL;
}

void tern_verbs_listener_stop(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_t *listener = &rail->listener;
    if (!listener->is_running)
        return;
    eventfd_write(listener->stop, 1);
    pthread_join(listener->thread, NULL);
    close(listener->stop);
    tern_fifo_t requests = tern_verbs_listener_take(listener, INT64_MAX);
    for (tern_verbs_request_t *request; (request = tern_fifo_pop(&requests)); free(request))
        tern_verbs_method(rail)->answer(NULL, request);
    pthread_mutex_destroy(&listener->lock);
}
