/* Open MPI 5.0 and 6.0. */
#include "host/release.h"

#include <stdatomic.h>

#include "ompi/mca/osc/base/base.h"
#include "ompi/runtime/params.h"

enum { NAMES_KEPT = 4, NAME_SIZE = 256 };

static tern_host_route_t route_of;

void tern_host_remove_at_end(char *path)
{
    opal_pmix_register_cleanup(path, false, false, false);
}

static void on_fence(pmix_status_t status, void *unused)
{
    (void)status, (void)unused;
}

void tern_host_enter_final_fence(void)
{
    PMIx_Fence_nb(NULL, 0, NULL, 0, on_fence, NULL);
}

/* The host hands out a copy that its caller would have to free. */
const char *tern_host_name(const opal_proc_t *proc)
{
    static char names[NAMES_KEPT][NAME_SIZE];
    static atomic_uint calls;
    if (proc == tern_host_self())
        return opal_process_info.nodename;
    char *name = names[atomic_fetch_add(&calls, 1) % NAMES_KEPT];
    char *copy = opal_get_proc_hostname(proc);
    snprintf(name, NAME_SIZE, "%s", copy ? copy : "unknown");
    free(copy);
    return name;
}

bool tern_host_wants_fault_tolerance(void)
{
#if OPAL_ENABLE_FT_MPI
    return ompi_ftmpi_enabled;
#else
    return false;
#endif
}

/* The host frees both blocks, and takes null for "just name the PML". */
static mca_pml_transports_t *get_transports(ompi_communicator_t *comm, int rank)
{
    mca_pml_transports_t *transports = malloc(sizeof *transports);
    mca_pml_transport_entry_t *entry = malloc(sizeof *entry);
    if (!transports || !entry) {
        free(transports);
        free(entry);
        return NULL;
    }
    *entry =
        (mca_pml_transport_entry_t){.transport_name = "tern", .device_name = route_of(comm, rank)};
    *transports = (mca_pml_transports_t){.count = 1, .entries = entry};
    return transports;
}

void tern_host_complete_pml(mca_pml_base_module_t *module, tern_host_route_t route)
{
    route_of = route;
    module->pml_flags |= MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID;
    module->pml_get_transports = get_transports;
}

size_t tern_host_wanted_alignment(opal_info_t *info)
{
    size_t alignment = 0;
    if (info)
        ompi_osc_base_set_memory_alignment(info, &alignment);
    return alignment;
}

bool tern_host_extended_id(const ompi_communicator_t *comm, tern_extended_id_t *id)
{
    if (OMPI_COMM_IS_GLOBAL_INDEX(comm))
        return false;
    *id = (tern_extended_id_t){comm->c_contextid.cid_base, comm->c_contextid.cid_sub.u64};
    return true;
}

static void on_stock_arrival(mca_btl_base_module_t *btl,
                             const mca_btl_base_receive_descriptor_t *descriptor)
{
    tern_host_hand_up(descriptor->cbdata, btl, descriptor->tag, descriptor->des_segments,
                      descriptor->des_segment_count);
}

int tern_host_register_tag(uint8_t tag, tern_handler_t handler)
{
    return mca_bml.bml_register(tag, on_stock_arrival, (void *)handler);
}

void tern_host_trigger(const mca_btl_active_message_callback_t *trigger,
                       const tern_receive_descriptor_t *arrival, mca_btl_base_segment_t *segments,
                       size_t count)
{
    const mca_btl_base_receive_descriptor_t descriptor = {.endpoint = arrival->endpoint,
                                                          .des_segments = segments,
                                                          .des_segment_count = count,
                                                          .tag = arrival->tag,
                                                          .cbdata = trigger->cbdata};
    trigger->cbfunc(arrival->btl, &descriptor);
}
