/* Gives a new communicator its parked packets, and drops the messages that a freed one leaves. */
#include "pml/protocol/communicator.h"

#include "pml/protocol/parked.h"
#include "pml/protocol/sender.h"

int tern_communicator_add(ompi_communicator_t *comm)
{
    TERN_CALL_SCOPE;
    uint32_t id = tern_host_context_id(comm);
    if (id > TERN_MAX_CONTEXT_ID)
        return OMPI_ERR_OUT_OF_RESOURCE;
    /* They are recorded for MPI_Comm_get_info. Matching is as fast without them, so a program that
     * allows overtaking still gets its messages in order. Each costs a few percent of an
     * MPI_Comm_dup, so those that ob1 does not know are left to communicators that have hints. */
    if (comm->super.s_info && !opal_list_is_empty(&comm->super.s_info->super)) {
        ompi_comm_assert_subscribe(comm, OMPI_COMM_ASSERT_NO_ANY_TAG);
        ompi_comm_assert_subscribe(comm, OMPI_COMM_ASSERT_EXACT_LENGTH);
    }
    ompi_comm_assert_subscribe(comm, OMPI_COMM_ASSERT_NO_ANY_SOURCE);
    ompi_comm_assert_subscribe(comm, OMPI_COMM_ASSERT_ALLOW_OVERTAKE);

    tern_worker_t *worker = tern_worker_for(id);
    tern_parked_replay(tern_context_open(comm, worker, &worker->store));
    return OMPI_SUCCESS;
}

static void drop_messages(tern_context_t *context)
{
    if (!context->size)
        return;
    for (tern_unexpected_entry_t *entry; (entry = tern_unexpected_any(&context->unexpected));) {
        tern_unexpected_remove(&context->unexpected, entry);
        tern_drop_unreceived(context, tern_message_of(entry));
    }
    for (tern_comm_peer_t *sender = context->first_peer; sender; sender = sender->next) {
        tern_fifo_t early = tern_cant_match_take_all(&sender->early);
        for (tern_message_t *message; (message = tern_message_pop(&early));)
            tern_drop_unreceived(context, message);
    }
    tern_lock(&context->store->lock);
    tern_reassembly_destruct(&context->assemblies, &context->store->assemblies);
    tern_unlock(&context->store->lock);
    tern_table_destruct(&context->by_sequence);
    tern_unexpected_destruct(&context->unexpected);
    tern_posted_destruct(&context->posted);
}

void tern_communicator_delete(ompi_communicator_t *comm)
{
    /* This pairs with tern_finish_accesses in the threads that have released it earlier. */
    atomic_thread_fence(memory_order_acquire);
    if (tern_context_of(comm))
        tern_context_close(tern_context_of(comm), drop_messages);
    comm->c_pml_comm = NULL;
}

static void drop_everything(tern_context_t *context)
{
    drop_messages(context);
    tern_parked_discard(&context->parked);
}

void tern_protocols_construct(size_t worker_count)
{
    tern_engine_construct(worker_count, tern_request_cancel);
}

void tern_protocols_destruct(void)
{
    tern_contexts_destruct(drop_everything);
    tern_parked_destruct();
    tern_engine_destruct();
    tern_plans_destruct();
}
