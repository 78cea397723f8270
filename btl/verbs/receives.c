/* The receive buffers of connections, and the windows of credits that stand for them.
 *
 * They are posted to the rail's shared receive queue and stay there. On a device that has none, a
 * connection owns its buffers until it ends. */
#include <errno.h>

#include "btl/verbs/connection.h"

enum {
    RECEIVES_IN_CHUNK = 16,
    ONE_WAY_WINDOW = 32, /* spares a peer that gets no packets back most of its credit updates */
};

/* A call rings a doorbell on some devices, however many receives it posts. */
static void post_together(tern_verbs_rail_t *rail, tern_verbs_connection_t *connection,
                          tern_verbs_unposted_t *unposted)
{
    while (unposted->count) {
        struct ibv_sge pieces[TERN_VERBS_SHARED_BATCH];
        struct ibv_recv_wr *refused, requests[TERN_VERBS_SHARED_BATCH];
        size_t count = tern_min(unposted->count, TERN_VERBS_SHARED_BATCH);
        for (size_t i = 0; i < count; i++) {
            tern_verbs_receive_t *receive = tern_fifo_pop(&unposted->receives);
            pieces[i] = (struct ibv_sge){(uintptr_t)receive->buffer, rail->address.packet_size,
                                         receive->key};
            requests[i] =
                (struct ibv_recv_wr){(uintptr_t)receive + TERN_VERBS_RECEIVE_BIT,
                                     i + 1 < count ? &requests[i + 1] : NULL, &pieces[i], 1};
        }
        unposted->count -= count;
        tern_count_add(&tern_verbs_counters.receive_posts, 1);
        if (connection) {
            /* The completion or event that has broken the queue pair says more than this error. */
            if (ibv_post_recv(connection->queue, requests, &refused) && !connection->lost)
                connection->lost = "ibv_post_recv failed";
            continue;
        }
        int error = ibv_post_srq_recv(rail->receives, requests, &refused);
        if (error)
            tern_verbs_fail_call(rail, "ibv_post_srq_recv", abs(error));
    }
}

static void add_unposted(tern_verbs_unposted_t *unposted, tern_verbs_receive_t *receive)
{
    tern_fifo_push(&unposted->receives, &receive->link);
    unposted->count++;
}

void tern_verbs_repost(tern_verbs_rail_t *rail, tern_verbs_connection_t *connection,
                       tern_verbs_receive_t *receive)
{
    if (rail->receives) {
        add_unposted(&rail->unposted, receive);
        if (rail->unposted.count >= TERN_VERBS_SHARED_BATCH)
            post_together(rail, NULL, &rail->unposted);
    } else if (connection) {
        add_unposted(&connection->unposted, receive);
        if (connection->unposted.count >= TERN_VERBS_OWN_BATCH)
            post_together(rail, connection, &connection->unposted);
    }
}

static bool add_spare_receives(tern_verbs_rail_t *rail)
{
    size_t count = tern_min(RECEIVES_IN_CHUNK, rail->receive_limit - rail->receive_count);
    size_t stride = rail->address.packet_size;
    void *record;
    errno = ENOSPC;
    struct ibv_mr *region =
        count ? tern_verbs_add_chunk(rail, count * stride,
                                     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING,
                                     count * sizeof(tern_verbs_receive_t), &record)
              : NULL;
    if (!region)
        return false;
    for (size_t i = 0; i < count; i++) {
        tern_verbs_receive_t *receive = (tern_verbs_receive_t *)record + i;
        *receive = (tern_verbs_receive_t){.buffer = (char *)region->addr + i * stride,
                                          .key = region->lkey};
        if (rail->receives)
            add_unposted(&rail->unposted, receive);
        else
            tern_fifo_push(&rail->idle_receives, &receive->link);
    }
    if (rail->receives)
        post_together(rail, NULL, &rail->unposted);
    rail->receive_count += count;
    rail->spare_receives += count;
    return true;
}

bool tern_verbs_take_receives(tern_verbs_rail_t *rail, tern_verbs_connection_t *connection,
                              size_t count)
{
    while (rail->spare_receives < count)
        if (!add_spare_receives(rail))
            return false;
    rail->spare_receives -= count;
    if (rail->receives)
        return true;
    while (count--) {
        tern_verbs_receive_t *receive = tern_fifo_pop(&rail->idle_receives);
        tern_fifo_push(&connection->own_receives, &receive->owner_link);
        add_unposted(&connection->unposted, receive);
    }
    post_together(rail, connection, &connection->unposted);
    return true;
}

void tern_verbs_widen_window(tern_verbs_connection_t *connection, bool is_starved)
{
    tern_verbs_rail_t *rail = connection->rail;
    uint32_t wanted = tern_credits_wanted(&connection->credits);
    if (!wanted || (!is_starved && (connection->credits.window >= ONE_WAY_WINDOW ||
                                    2 * rail->surplus <= rail->whole_surplus)))
        return;
    if (wanted > rail->surplus) {
        rail->lacks_receives |= is_starved;
        tern_verbs_sweep(rail);
    } else if (tern_verbs_take_receives(rail, connection, wanted)) {
        rail->surplus -= wanted;
        tern_credits_widen(&connection->credits, wanted);
    } else {
        /* No more memory can be locked, so busy peers share what there is. */
        rail->surplus = tern_min(rail->surplus, rail->spare_receives);
    }
}

void tern_verbs_narrow_window(tern_verbs_connection_t *connection, uint32_t count)
{
    tern_verbs_rail_t *rail = connection->rail;
    if (!connection->is_recalled || !tern_credits_narrow(&connection->credits, count))
        tern_malformed(&rail->btl.module.super, "credits that its sender cannot give up");
    connection->is_recalled = false;
    rail->surplus += count;
    rail->spare_receives += count;
    tern_count_add(&tern_verbs_counters.recalled_credits, count);
}

void tern_verbs_release_receives(tern_verbs_connection_t *connection)
{
    tern_verbs_rail_t *rail = connection->rail;
    uint32_t window = connection->credits.window;
    rail->surplus += window - TERN_FIRST_WINDOW;
    tern_count_add(&tern_verbs_counters.recalled_credits,
                   rail->is_draining ? 0 : window - TERN_FIRST_WINDOW);
    if (rail->receives && connection->has_receives)
        rail->spare_receives += window + TERN_SPARE_RECEIVES;
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&connection->own_receives));
         rail->spare_receives++)
        tern_fifo_push(&rail->idle_receives,
                       &TERN_CONTAINER_OF(link, tern_verbs_receive_t, owner_link)->link);
}
