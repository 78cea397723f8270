/* Packets that belong to no message. Each travels as a request that nobody waits for. */
#include "pml/engine/operation.h"
#include "pml/protocol/transfer.h"

void tern_control_send(tern_peer_t *peer, uint8_t tag, const void *packet, size_t size)
{
    tern_request_t *request = tern_request_new(MPI_COMM_NULL, true);
    request->buffer = (tern_buffer_t){0};
    tern_request_hand_out(request, &request->super);
    tern_transfer_open(request, 0, 0, 0);
    request->transfer.peer = peer;
    tern_request_abandon(request);

    tern_task_t *task = tern_task_new(request);
    memcpy(&task->header, packet, size);
    tern_task_set_packets(task, &peer->rails[0], tag, size, 0, 0);
    tern_task_queue(task, TERN_LANE_ORDERED);
}

void tern_control_send_to(uint32_t job, uint32_t rank, uint8_t tag, const void *packet, size_t size)
{
    opal_process_name_t name = {.jobid = job, .vpid = rank};
    bool is_of_job = job == tern_host_self()->proc_name.jobid && rank < tern_host_job_size();
    opal_proc_t *proc = is_of_job ? ompi_proc_for_name(name) : ompi_proc_lookup(name);
    if (proc)
        tern_control_send(tern_peer_of((ompi_proc_t *)proc), tag, packet, size);
}
