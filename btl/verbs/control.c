/* The packets that a connection sends for itself. They wait until the end of a poll. */
#include "btl/verbs/connection.h"

void tern_verbs_owe(tern_verbs_connection_t *connection, tern_verbs_packet_kind_t kind)
{
    if (!connection->is_owing)
        tern_fifo_push(&connection->rail->owing, &connection->owing_link);
    connection->is_owing = true;
    connection->owed |= 1U << kind;
}

void tern_verbs_forget_owed(tern_verbs_connection_t *connection)
{
    if (!connection->is_owing)
        return;
    tern_fifo_t owing = tern_fifo_take_all(&connection->rail->owing);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&owing));)
        if (link != &connection->owing_link)
            tern_fifo_push(&connection->rail->owing, link);
}

/* Nothing may follow it, and the peer's queue pair must outlast this end's reads. */
static bool post_last(tern_verbs_connection_t *connection, tern_verbs_packet_kind_t kind)
{
    if (!connection->has_sent_last && tern_verbs_is_quiet(connection))
        connection->has_sent_last = tern_verbs_post_control(connection, kind);
    return connection->has_sent_last;
}

/* Returns false if something is still owed. */
static bool pay(tern_verbs_connection_t *connection)
{
    if (atomic_load(&connection->endpoint->has_left))
        return true;
    if (connection->state == TERN_VERBS_CLOSING)
        return post_last(connection, TERN_VERBS_CLOSE);
    connection->owed &= ~(1U << TERN_VERBS_CREDIT_UPDATE);
    for (unsigned kind = TERN_VERBS_RTU; kind < TERN_VERBS_CREDIT_UPDATE; kind++)
        if (connection->owed & 1U << kind && tern_verbs_post_control(connection, kind))
            connection->owed &= ~(1U << kind);
    return (!tern_credits_need_update(&connection->credits) ||
            tern_verbs_post_control(connection, TERN_VERBS_CREDIT_UPDATE)) &&
           !connection->owed;
}

void tern_verbs_send_owed(tern_verbs_rail_t *rail)
{
    tern_fifo_t owing = tern_fifo_take_all(&rail->owing);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&owing));) {
        tern_verbs_connection_t *connection =
            TERN_CONTAINER_OF(link, tern_verbs_connection_t, owing_link);
        connection->is_owing = !pay(connection);
        if (connection->is_owing)
            tern_fifo_push(&rail->owing, link);
    }
}

/* A last packet that has completed has all else behind it, and a peer that has left needs nothing
 * more. */
bool tern_verbs_take_leave(tern_verbs_rail_t *rail)
{
    bool is_over = true;
    tern_verbs_connection_t *each;
    LIST_FOREACH (each, &rail->connections, link)
        if (each->state >= TERN_VERBS_CONNECTED && !each->lost && each->endpoint != rail->self &&
            !atomic_load(&each->endpoint->has_left))
            is_over &= post_last(each, TERN_VERBS_DISCONNECT) &&
                       (each->completed == each->posted || each->is_last_read);
    return is_over;
}
