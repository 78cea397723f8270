/* The completion queue. */
#include "btl/ofi/ofi.h"
#include "util/clock.h"

enum { BATCH = 16, DRAIN_SECONDS = 5 };

/* A provider may leave anything in the context of a completion that no operation stands behind. */
static tern_ofi_operation_t *operation_of(const tern_ofi_rail_t *rail, void *context)
{
    size_t index = ((uintptr_t)context - (uintptr_t)rail->operations) / sizeof *rail->operations;
    return index < rail->operation_count + rail->receive_count &&
                   context == &rail->operations[index]
               ? context
               : NULL;
}

/* Nothing is freed or posted again, since the job ends here. */
static TERN_COLD void on_error(tern_ofi_rail_t *rail)
{
    struct fi_cq_err_entry error = {0};
    if (fi_cq_readerr(rail->completions, &error, 0) != 1)
        return;
    char detail[256] = "", cause[512];
    const char *own =
        fi_cq_strerror(rail->completions, error.prov_errno, error.err_data, detail, sizeof detail);
    snprintf(cause, sizeof cause, "%s (the provider's error %d: %s)",
             tern_libfabric.strerror(error.err), error.prov_errno, own ? own : detail);
    static const char *const actions[] = {"a send", "a read or write", "a receive"};
    const tern_ofi_operation_t *operation = operation_of(rail, error.op_context);
    tern_ofi_fail(rail, operation ? operation->endpoint : NULL,
                  operation ? actions[operation->kind] : "a peer's access", cause);
}

static void on_transmitted(tern_ofi_rail_t *rail, tern_ofi_operation_t *operation)
{
    tern_ofi_endpoint_t *endpoint = operation->endpoint;
    bool is_send = operation->kind == TERN_OFI_SEND;
    void *token = operation->token;
    tern_rma_t rma;
    if (!is_send)
        rma = operation->rma;
    tern_lock(&rail->lock);
    endpoint->operations--;
    endpoint->moved = true;
    rail->injected -= is_send && !token;
    tern_fifo_push_front(&rail->idle, &operation->link);
    tern_unlock(&rail->lock);
    if (!is_send) {
        tern_count_add(&tern_ofi_counters.rma_bytes, (int64_t)rma.size);
        tern_rma_complete(&rail->btl, &rma);
    } else if (token) {
        tern_btl_sent(&rail->btl, &endpoint->super, token);
    }
}

static void on_completion(tern_ofi_rail_t *rail, const struct fi_cq_data_entry *entry)
{
    tern_ofi_operation_t *operation = operation_of(rail, entry->op_context);
    /* Some providers copy the flag into the writer's own completion. */
    if (operation && operation->kind != TERN_OFI_RECEIVE) {
        on_transmitted(rail, operation);
        return;
    }
    if (entry->flags & FI_REMOTE_CQ_DATA) {
        tern_count_add(&tern_ofi_counters.notifications, 1);
        tern_cookies_deliver(&rail->btl, (uint32_t)entry->data);
    }
    /* A notification has used up a receive only under FI_RX_CQ_DATA, and then names it. */
    if (operation)
        tern_ofi_on_receive(rail, operation, entry);
}

int tern_ofi_rail_poll(tern_ofi_rail_t *rail)
{
    if (!tern_enter(&rail->polling))
        return 0;
    struct fi_cq_data_entry entries[BATCH];
    tern_lock(&rail->lock);
    if (rail->unposted_receives.first)
        tern_ofi_post_receives(rail);

    ssize_t count = fi_cq_read(rail->completions, entries, BATCH);
    if (count == -FI_EAVAIL)
        on_error(rail);
    else if (count == -FI_EAGAIN || !count)
        tern_ofi_watch(rail);
    else if (count < 0)
        tern_ofi_fail(rail, NULL, "fi_cq_read", tern_libfabric.strerror((int)-count));
    tern_unlock(&rail->lock);

    for (ssize_t i = 0; i < count; i++)
        on_completion(rail, &entries[i]);
    tern_unlock(&rail->polling);
    if (count > 0)
        atomic_store_explicit(&rail->in_use, true, memory_order_relaxed);
    return (count > 0 ? (int)count : 0) + tern_btl_retry(&rail->btl) + tern_rma_retry(&rail->btl);
}

/* Nothing is handed up any more. A peer that has left needs no packet, so errors are passed over.
 */
void tern_ofi_rail_drain(tern_ofi_rail_t *rail)
{
    int64_t deadline = tern_now() + DRAIN_SECONDS * TERN_SECOND;
    while (rail->injected && tern_now() < deadline) {
        struct fi_cq_data_entry entry = {0};
        struct fi_cq_err_entry error = {0};
        ssize_t count = fi_cq_read(rail->completions, &entry, 1);
        if (count == -FI_EAVAIL)
            count = fi_cq_readerr(rail->completions, &error, 0);
        void *context = error.err ? error.op_context : entry.op_context;
        const tern_ofi_operation_t *operation = count == 1 ? operation_of(rail, context) : NULL;
        rail->injected -= operation && operation->kind == TERN_OFI_SEND && !operation->token;
    }
}
