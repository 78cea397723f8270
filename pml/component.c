/* pml/tern: its place in Open MPI, and its life from open to close. */
#include "osc/component.h"
#include "common/help.h"
#include "host/mismatch.h"
#include "pml/api/calls.h"
#include "pml/api/persistent.h"
#include "pml/core/routes.h"
#include "pml/core/version.h"
#include "pml/engine/cores.h"
#include "pml/engine/peers.h"
#include "pml/engine/progress_thread.h"
#include "pml/engine/watcher.h"
#include "pml/protocol/communicator.h"
#include "pml/report/files.h"
#include "pml/report/profile.h"
#include "pml/report/report.h"
#include "pml/report/stall.h"
#include "pml/report/state.h"
#include "util/memory.h"
#include "util/selection.h"

/* Threads can run at once only on different cores, but a few more may take turns on them. */
enum { LEAST_WORKERS_FOR_THREADS = 16 };

/* All ranks have met for the last time. */
static void wind_down(void)
{
    tern_stall_close();
    /* What was sent and never received is to be mentioned. */
    while (tern_poll())
        continue;
    tern_wait_for_orphans();
}

/* The host is about to take down what the progress thread relies on. */
static void end_mpi(void)
{
    TERN_CALL_SCOPE;
    tern_progress_thread_stop();
    wind_down();
}

static int pml_enable(bool enable)
{
    TERN_CALL_SCOPE;
    if (enable) {
        tern_wait_calls_install();
        tern_host_fence_at_end(end_mpi);
        tern_host_avoid_faults();
        tern_osc_register();
        tern_stall_open();
        tern_peer_variables_register();
    }
    return OMPI_SUCCESS;
}

static void begin_report(void)
{
    TERN_CALL_SCOPE;
    tern_report_begin();
    tern_timed_calls_install();
}

static void stop_profile(void)
{
    TERN_CALL_SCOPE;
    tern_profile_stop();
}

static int pml_add_procs(ompi_proc_t **procs, size_t count)
{
    TERN_CALL_SCOPE;
    int result = count ? mca_pml_base_pml_check_selected("tern", procs, count) : OMPI_SUCCESS;
    if (count && result == OMPI_SUCCESS)
        result = tern_transports_add_procs(procs, count);
    if (result == OMPI_SUCCESS) {
        tern_routes_show();
        if (tern_report_join())
            tern_host_frame_application(begin_report, stop_profile);
        tern_progress_thread_enable();
    }
    return result;
}

/* The predefined communicators are the first to go in MPI_Finalize, while all else still works. */
static int pml_del_comm(ompi_communicator_t *comm)
{
    TERN_CALL_SCOPE;
    if (OMPI_COMM_IS_INTRINSIC(comm))
        (TERN_HOST_HAS_SESSIONS ? wind_down : end_mpi)();
    if (comm == MPI_COMM_WORLD)
        tern_timed_calls_remove();
    tern_report_conclude(comm);
    tern_communicator_delete(comm);
    return OMPI_SUCCESS;
}

static mca_pml_base_module_t module = {
    .pml_add_procs = pml_add_procs,
    .pml_del_procs = tern_peers_delete,
    .pml_enable = pml_enable,
    .pml_progress = tern_progress,
    .pml_add_comm = tern_communicator_add,
    .pml_del_comm = pml_del_comm,
    .pml_irecv_init = tern_irecv_init,
    .pml_isend_init = tern_isend_init,
    .pml_iprobe = tern_iprobe,
    .pml_probe = tern_probe,
    .pml_start = tern_start,
    .pml_improbe = tern_improbe,
    .pml_mprobe = tern_mprobe,
    .pml_dump = tern_dump,
    .pml_max_contextid = TERN_MAX_CONTEXT_ID,
    .pml_max_tag = INT_MAX,
};

static _Noreturn void refuse(const char *topic)
{
    tern_wait_for_first_rank();
    tern_fatal(topic);
}

static void refuse_unsupported(void)
{
    if (tern_host_wants_fault_tolerance())
        refuse("no-fault-tolerance");
    if (tern_host_wants_vprotocol())
        refuse("no-vprotocol");
}

static const char *route_to(ompi_communicator_t *comm, int rank)
{
    TERN_CALL_SCOPE;
    return tern_transport_name(tern_peer_behind(tern_comm_peer_of(comm, rank))->rails[0].btl);
}

static mca_pml_base_module_t *pml_init(int *priority, bool progress_threads, bool mpi_threads)
{
    tern_host_begin_session();
    refuse_unsupported();
    tern_settings = (tern_settings_t){0};
    tern_params_read(&mca_pml_tern_component.pmlm_version, tern_pml_params);
    tern_memtypes_open();
    tern_buffer_calls_choose(&module);
    if (mca_bml_base_init(progress_threads, mpi_threads) != OMPI_SUCCESS)
        return NULL;
    module.pml_flags =
        tern_transports_construct(&mca_btl_base_modules_initialized, &tern_callbacks);
    tern_routes_open();
    tern_host_complete_pml(&module, route_to);
    tern_version_publish();
    tern_cores_publish();
    size_t workers =
        tern_min(tern_max(tern_cores_count(), LEAST_WORKERS_FOR_THREADS), TERN_MAX_WORKERS);
    tern_protocols_construct(mpi_threads || tern_threaded() ? workers : 1);
    tern_report_files_open();
    tern_counters_of_transports_register();
    tern_explain_memory = tern_report_memory;
    tern_progress_thread_start();
    *priority = 30;
    return &module;
}

static int pml_finalize(void)
{
    TERN_CALL_SCOPE;
    tern_progress_thread_stop();
    tern_wait_calls_remove();
    tern_stall_close();
    tern_report_close();
    tern_watcher_stop();
    tern_transports.poll_count = tern_transports.network_count = 0;
    int result = mca_bml.bml_finalize();
    tern_protocols_destruct();
    tern_transports_destruct();
    tern_memtypes_close();
    return result;
}

static int pml_register(void)
{
    tern_host_refuse_mismatch();
    tern_params_register(&mca_pml_tern_component.pmlm_version, tern_pml_params);
    tern_counters_of_pml_register();
    return OMPI_SUCCESS;
}

static int pml_open(void)
{
    if (getenv(TERN_OWN_ABORT_DELAY_VARIABLE))
        tern_host_forget_abort_delay(TERN_OWN_ABORT_DELAY);
    return mca_base_framework_open(&ompi_bml_base_framework, 0);
}

static int pml_close(void)
{
    return mca_base_framework_close(&ompi_bml_base_framework);
}

mca_pml_base_component_t mca_pml_tern_component = {
    .pmlm_version = {TERN_HOST_PML("tern"), .mca_open_component = pml_open,
                     .mca_close_component = pml_close,
                     .mca_register_component_params = pml_register},
    .pmlm_init = pml_init,
    .pmlm_finalize = pml_finalize,
};
