/* Completion channels and asynchronous events, which any process can raise in any other. */
#include <fcntl.h>
#include <poll.h>

#include "test/cards/card.h"

typedef struct letter {
    ref_t next;
    struct ibv_async_event event;
} letter_t;

typedef struct channel {
    struct ibv_comp_channel verbs;
    mailbox_t *mailbox;
} channel_t;

bool mailbox_open(mailbox_t *mailbox)
{
    *mailbox = (mailbox_t){.owner = self};
    return !pipe2(mailbox->pipe, O_CLOEXEC);
}

static void ring(const mailbox_t *mailbox)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", mailbox->owner.pid, mailbox->pipe[1]);
    /* With a reading end of its own, this process cannot get SIGPIPE. */
    int end = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (end < 0 && (errno == EMFILE || errno == ENFILE))
        give_up("%s: %m", path);
    if (end < 0)
        return; /* The owner is dying. */
    if (write(end, "", 1) != 1)
        give_up("%s: %m", path);
    close(end);
}

void mailbox_put(mailbox_t *mailbox, struct ibv_async_event event)
{
    if (!is_alive(mailbox->owner))
        return;
    letter_t *letter = block_new(sizeof *letter, 0);
    *letter = (letter_t){.event = event};
    if (mailbox->first) {
        ((letter_t *)at(mailbox->last))->next = ref_of(letter);
    } else {
        ring(mailbox);
        mailbox->first = ref_of(letter);
    }
    mailbox->last = ref_of(letter);
}

static void silence_if_empty(const mailbox_t *mailbox)
{
    struct pollfd end = {.fd = mailbox->pipe[0], .events = POLLIN};
    char bytes[16];
    if (!mailbox->first && poll(&end, 1, 0) == 1 && read(end.fd, bytes, sizeof bytes) < 0)
        give_up("a pipe cannot be read: %m");
}

/* The kernel drops the unread events of an object that is destroyed. Null stands for all. */
void mailbox_strike(mailbox_t *mailbox, const void *element)
{
    for (ref_t *link = &mailbox->first; *link;) {
        letter_t *letter = at(*link);
        if (!element || letter->event.element.qp == element) {
            *link = letter->next;
            block_free(letter, sizeof *letter);
        } else {
            mailbox->last = *link;
            link = &letter->next;
        }
    }
    silence_if_empty(mailbox);
}

void mailbox_close(mailbox_t *mailbox)
{
    mailbox_strike(mailbox, NULL);
    close(mailbox->pipe[0]);
    close(mailbox->pipe[1]);
}

/* Returns the count of the events that await acknowledgement, if their object has one. */
static size_t *unacknowledged_of(const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_CQ_ERR: /* In a channel it stands for a completion. */
        return &((completion_queue_t *)event->element.cq)->unacknowledged;
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        return &((queue_pair_t *)event->element.qp)->unacknowledged;
    default:
        return NULL;
    }
}

static bool mailbox_take(mailbox_t *mailbox, struct ibv_async_event *event)
{
    HOLD_FABRIC();
    letter_t *letter = mailbox->first ? at(mailbox->first) : NULL;
    if (letter) {
        *event = letter->event;
        mailbox->first = letter->next;
        block_free(letter, sizeof *letter);
        size_t *unacknowledged = unacknowledged_of(event);
        if (unacknowledged)
            ++*unacknowledged;
    }
    silence_if_empty(mailbox);
    return letter;
}

static int mailbox_await(mailbox_t *mailbox, struct ibv_async_event *event)
{
    struct pollfd end = {.fd = mailbox->pipe[0], .events = POLLIN};
    while (!mailbox_take(mailbox, event)) {
        if (fcntl(end.fd, F_GETFL) & O_NONBLOCK) {
            errno = EAGAIN;
            return -1;
        }
        if (poll(&end, 1, -1) < 0)
            return -1;
    }
    return 0;
}

void event_raise(const endpoint_t *endpoint, enum ibv_event_type type)
{
    struct ibv_async_event event = {.element.qp = (struct ibv_qp *)endpoint->handle,
                                    .event_type = type};
    mailbox_put(&((user_t *)at(endpoint->user))->events, event);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    return mailbox_await(&((context_t *)context)->user->events, event);
}

static void acknowledge(size_t *unacknowledged, size_t count)
{
    HOLD_FABRIC();
    RULE(*unacknowledged >= count, "more events are acknowledged than were taken");
    *unacknowledged -= count;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    size_t *unacknowledged = unacknowledged_of(event);
    if (unacknowledged)
        acknowledge(unacknowledged, 1);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    mailbox_t mailbox;
    if (!mailbox_open(&mailbox))
        return NULL;
    channel_t *channel = zeroed(sizeof *channel);
    channel->verbs = (struct ibv_comp_channel){.context = context, .fd = mailbox.pipe[0]};
    HOLD_FABRIC();
    channel->mailbox = block_new(sizeof mailbox, 0);
    *channel->mailbox = mailbox;
    ((context_t *)context)->children++;
    return &channel->verbs;
}

mailbox_t *mailbox_of(struct ibv_comp_channel *channel)
{
    return ((channel_t *)channel)->mailbox;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    {
        HOLD_FABRIC();
        RULE(!channel->refcnt, "a channel is destroyed before its completion queue");
        mailbox_close(mailbox_of(channel));
        block_free(mailbox_of(channel), sizeof(mailbox_t));
        CONTEXT_OF(channel)->children--;
    }
    free(channel);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct ibv_async_event event;
    if (mailbox_await(mailbox_of(channel), &event))
        return -1;
    *cq = event.element.cq;
    *cq_context = (*cq)->cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    acknowledge(&((completion_queue_t *)cq)->unacknowledged, nevents);
}
