/* What is the same for every release of Open MPI. */
#include "host/host.h"

#include "ompi/file/file.h"
#include "ompi/mca/hook/base/base.h"
#include "ompi/mca/osc/base/base.h"

#include "host/release.h"

void tern_host_exit(int status)
{
    ompi_rte_abort(status, NULL);
}

static void (*begin_application)(void);

static void on_init_bottom(int count, char **words, int requested, int *provided)
{
    (void)count, (void)words, (void)requested, (void)provided;
    begin_application();
}

void tern_host_frame_application(void (*begin)(void), void (*end)(void))
{
    static ompi_hook_base_component_t hooks = {.hookm_mpi_init_bottom = on_init_bottom};
    begin_application = begin;
    hooks.hookm_mpi_finalize_top = end;
    ompi_hook_base_register_callbacks(&hooks);
}

void tern_host_forget_abort_delay(int unwanted)
{
    int *seconds = NULL;
    mca_base_var_get_value(mca_base_var_find("opal", "opal", NULL, "abort_delay"), &seconds, NULL,
                           NULL);
    if (seconds && *seconds == unwanted)
        *seconds = 0;
}

bool tern_host_is_starting(void)
{
    return ompi_mpi_state == OMPI_MPI_STATE_INIT_STARTED;
}

hwloc_topology_t tern_host_topology(void)
{
    return opal_hwloc_base_get_topology() == OPAL_SUCCESS ? opal_hwloc_topology : NULL;
}

size_t tern_host_job_size(void)
{
    return ompi_process_info.num_procs;
}

size_t tern_host_local_count(void)
{
    return (size_t)opal_process_info.num_local_peers + 1;
}

size_t tern_host_local_rank(void)
{
    return (size_t)opal_process_info.my_local_rank;
}

bool tern_host_is_neighbour(const opal_proc_t *proc)
{
    return proc->proc_name.jobid == tern_host_self()->proc_name.jobid && tern_host_is_on_node(proc);
}

bool tern_host_is_on_node(const opal_proc_t *proc)
{
    return OPAL_PROC_ON_LOCAL_NODE(proc->proc_flags);
}

bool tern_host_job_spans_nodes(void)
{
    return tern_host_job_size() > tern_host_local_count();
}

ompi_proc_t *tern_host_proc_named(opal_process_name_t name)
{
    bool is_of_job =
        name.jobid == tern_host_self()->proc_name.jobid && name.vpid < tern_host_job_size();
    return (ompi_proc_t *)(is_of_job ? ompi_proc_for_name(name) : ompi_proc_lookup(name));
}

bool tern_host_btl_is_named(const char *name)
{
    const char *selection = opal_btl_base_framework.framework_selection;
    return selection && selection[0] != '^' && strstr(selection, name);
}

static const char nothing[1];

/* The host puts a component's version into its key. With one version for all, a peer of another
 * release is found and named, where PMIx 5 would wait for ever. */
static mca_base_component_t key_of(const mca_base_component_t *component)
{
    mca_base_component_t key = *component;
    key.mca_component_major_version = 0;
    key.mca_component_minor_version = 1;
    return key;
}

void tern_host_publish(const mca_base_component_t *component, bool beyond_node, const void *data,
                       size_t size)
{
    int result;
    const mca_base_component_t key = key_of(component);
    OPAL_MODEX_SEND(result, beyond_node ? TERN_HOST_SCOPE_JOB : TERN_HOST_SCOPE_NODE, &key,
                    (void *)(size ? data : nothing), size ? size : sizeof nothing);
    (void)result; /* the host has logged it, and peers will report what they cannot find */
}

void *tern_host_lookup(const mca_base_component_t *component, const opal_proc_t *proc, size_t *size)
{
    int result;
    void *data = NULL;
    const mca_base_component_t key = key_of(component);
    OPAL_MODEX_RECV(result, &key, &proc->proc_name, &data, size);
    if (result == OPAL_SUCCESS && *size > sizeof nothing)
        return data;
    free(data);
    *size = 0;
    return NULL;
}

static tern_digest_t group_membership(ompi_group_t *group)
{
    tern_digest_t members = {0};
    for (int rank = 0; rank < group->grp_proc_count; rank++)
        tern_digest_add(&members, tern_host_key_of(ompi_group_get_proc_name(group, rank)));
    return members;
}

tern_digest_t tern_host_membership(ompi_communicator_t *comm)
{
    tern_digest_t groups = {0};
    tern_digest_add_set(&groups, group_membership(comm->c_local_group));
    if (OMPI_COMM_IS_INTER(comm))
        tern_digest_add_set(&groups, group_membership(comm->c_remote_group));
    return groups;
}

/* Before 4.1.5, osc/rdma loses puts when nodes have unequal numbers of ranks, fetches garbage into
 * derived types, crashes on a swap with its own rank, and deadlocks on dynamic windows. */
bool tern_host_osc_is_chosen(void)
{
    const char *selection = ompi_osc_base_framework.framework_selection;
    bool is_rdma_faulty = OMPI_MAJOR_VERSION == 4 && OMPI_RELEASE_VERSION < 5;
    return selection && *selection && selection[0] != '^' &&
           !(is_rdma_faulty && strstr(selection, "rdma"));
}

size_t tern_host_window_alignment(opal_info_t *info)
{
    size_t wanted = tern_max(tern_host_wanted_alignment(info), TERN_CACHE_LINE);
    return (size_t)2 << tern_log2(tern_min(wanted, INT64_MAX / 2) - 1);
}

/* Each table has an entry for the null handle. */
static bool has_handles(const opal_pointer_array_t *table)
{
    return table->size - table->number_free > 1;
}

bool tern_host_has_windows_or_files(void)
{
    return has_handles(&ompi_mpi_windows) || has_handles(&ompi_file_f_to_c_table);
}

/* The parameter belongs to the PML v, which is not loaded unless the parameter pml lists it. */
bool tern_host_wants_vprotocol(void)
{
    static char *storage;
    int index = mca_base_var_find("ompi", "pml", "v", "vprotocol");
    bool borrows = index < 0;
    if (borrows) {
        storage = NULL;
        index = mca_base_var_register("ompi", "pml", "v", "vprotocol", NULL,
                                      MCA_BASE_VAR_TYPE_STRING, NULL, 0, MCA_BASE_VAR_FLAG_INTERNAL,
                                      OPAL_INFO_LVL_9, MCA_BASE_VAR_SCOPE_READONLY, &storage);
        mca_base_var_register_synonym(index, "ompi", "vprotocol", NULL, NULL, 0);
    }
    const char **value = NULL;
    mca_base_var_get_value(index, &value, NULL, NULL);
    bool is_wanted = value && *value && **value && **value != '^';
    if (borrows)
        mca_base_var_deregister(index);
    return is_wanted;
}

bool tern_host_deliver(const tern_receive_descriptor_t *arrival)
{
    if (arrival->tag >= MCA_BTL_TAG_MAX)
        return false;
    const mca_btl_active_message_callback_t *trigger =
        &mca_btl_base_active_message_trigger[arrival->tag];
    if (!trigger->cbfunc)
        return false;
    mca_btl_base_segment_t segments[2];
    for (size_t i = 0; i < 2; i++) {
        segments[i].seg_addr.pval = (void *)arrival->segments[i].data;
        segments[i].seg_len = arrival->segments[i].size;
    }
    tern_host_trigger(trigger, arrival, segments, segments[1].seg_len ? 2 : 1);
    return true;
}
