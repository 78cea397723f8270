/* Open MPI 4.1. */
#include "host/release.h"

bool tern_host_is_finalizing(void)
{
    return ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_STARTED;
}

void tern_host_remove_at_end(char *path)
{
    if (opal_pmix.register_cleanup)
        opal_pmix.register_cleanup(path, false, false, false);
}

const char *tern_host_name(const opal_proc_t *proc)
{
    return opal_get_proc_hostname(proc);
}

bool tern_host_wants_fault_tolerance(void)
{
    return false;
}

void tern_host_complete_pml(mca_pml_base_module_t *module, tern_host_route_t route)
{
    (void)module, (void)route;
}

/* MPI_Finalize is the only end, and it has a fence. */
void tern_host_fence_at_end(void (*afterwards)(void))
{
    (void)afterwards;
}

static void on_fence(int status, void *unused)
{
    (void)status, (void)unused;
}

void tern_host_enter_final_fence(void)
{
    if (opal_pmix.fence_nb)
        opal_pmix.fence_nb(NULL, false, on_fence, NULL);
}

void tern_host_begin_session(void)
{
}

void tern_host_avoid_faults(void)
{
}

size_t tern_host_wanted_alignment(opal_info_t *info)
{
    (void)info;
    return 0;
}

bool tern_host_extended_id(const ompi_communicator_t *comm, tern_extended_id_t *id)
{
    (void)comm, (void)id;
    return false;
}

static void on_stock_arrival(mca_btl_base_module_t *btl, mca_btl_base_tag_t tag,
                             mca_btl_base_descriptor_t *descriptor, void *handler)
{
    tern_host_hand_up(handler, btl, tag, descriptor->des_segments, descriptor->des_segment_count);
}

int tern_host_register_tag(uint8_t tag, tern_handler_t handler)
{
    return mca_bml.bml_register(tag, on_stock_arrival, (void *)handler);
}

void tern_host_trigger(const mca_btl_active_message_callback_t *trigger,
                       const tern_receive_descriptor_t *arrival, mca_btl_base_segment_t *segments,
                       size_t count)
{
    mca_btl_base_descriptor_t descriptor = {.des_segments = segments, .des_segment_count = count};
    trigger->cbfunc(arrival->btl, arrival->tag, &descriptor, trigger->cbdata);
}
