/* osc/tern: its place in Open MPI, and the making and freeing of windows. */
#include "osc/component.h"

#include "ompi/mca/osc/base/base.h"
#include "osc/access.h"
#include "osc/describe.h"
#include "osc/memory.h"
#include "osc/regions.h"
#include "osc/server.h"
#include "osc/sync.h"
#include "pml/engine/progress_thread.h"
#include "pml/report/traffic.h"
#include "util/memory.h"

enum { ABOVE_ALL = 200, BELOW_ALL = 0 };

static int attach(ompi_win_t *win, void *base, size_t size)
{
    TERN_CALL_SCOPE;
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (!window->is_dynamic)
        return MPI_ERR_RMA_FLAVOR;
    tern_osc_refuse_device_memory("memory to attach to a window", base, size, MPI_BYTE);
    tern_osc_lock(window);
    int result = tern_osc_attach(window, base, size);
    tern_osc_unlock(window);
    return result;
}

static int detach(ompi_win_t *win, const void *base)
{
    TERN_CALL_SCOPE;
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (!window->is_dynamic)
        return MPI_ERR_RMA_FLAVOR;
    tern_osc_lock(window);
    int result = tern_osc_detach(window, base);
    tern_osc_unlock(window);
    return result;
}

static void destroy(tern_osc_window_t *window)
{
    for (int rank = 0; rank < ompi_comm_size(window->comm); rank++)
        free(window->targets[rank]);
    free(window->targets);
    for (size_t i = 0; i < TERN_OSC_SPARE_BATCHES; i++)
        free(window->spare_batches[i]);
    tern_osc_regions_destruct(window);
    tern_osc_memory_close(window);
    ompi_comm_free(&window->comm);
    free(window);
}

/* The reports find a window through its communicator, which may outlive it. */
static void show_to_reports(const tern_osc_window_t *window, const ompi_win_t *win)
{
    tern_context_t *context = tern_context_of(window->comm);
    tern_lock(&context->lock);
    context->window = win;
    tern_unlock(&context->lock);
}

static int free_window(ompi_win_t *win)
{
    TERN_CALL_SCOPE;
    tern_osc_window_t *window = tern_osc_window_of(win);
    int result = tern_osc_complete_all_ranks(window);
    tern_osc_server_stop(window);
    tern_osc_await_zero(&window->references);
    tern_traffic_keep_name(window->comm);
    show_to_reports(window, NULL);
    destroy(window);
    return result;
}

static int select_window(ompi_win_t *win, void **base, size_t size, tern_host_osc_unit_t unit,
                         ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model)
{
    TERN_CALL_SCOPE;
    if (flavor == MPI_WIN_FLAVOR_CREATE)
        tern_osc_refuse_device_memory("the memory of a window", *base, size, MPI_BYTE);
    ompi_communicator_t *own_comm;
    int result = ompi_comm_dup(comm, &own_comm);
    if (result != OMPI_SUCCESS)
        return result;
    ompi_comm_set_name(own_comm, "a window's communicator");
    tern_context_of(own_comm)->is_of_window = true;
    tern_osc_window_t *window = tern_malloc(sizeof *window);
    *window = (tern_osc_window_t){
        .super = {.osc_win_attach = attach, .osc_win_detach = detach, .osc_free = free_window},
        .comm = own_comm,
        .rank = ompi_comm_rank(comm),
        .is_dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC,
        .targets = tern_calloc((size_t)ompi_comm_size(comm), sizeof *window->targets)};
    tern_osc_access_install(&window->super);
    tern_osc_sync_install(&window->super);

    tern_osc_memory_t memory = {.base = flavor == MPI_WIN_FLAVOR_CREATE ? *base : NULL,
                                .size = size,
                                .unit = (size_t)unit,
                                .alignment = tern_host_window_alignment(info),
                                .is_allocated = flavor == MPI_WIN_FLAVOR_ALLOCATE};
    result = tern_osc_memory_open(window, &memory);
    if (result != OMPI_SUCCESS) {
        destroy(window);
        return result;
    }
    if (memory.is_allocated)
        *base = memory.base;
    tern_osc_server_start(window);
    win->w_osc_module = &window->super;
    show_to_reports(window, win);
    *model = MPI_WIN_UNIFIED;
    return OMPI_SUCCESS;
}

/* A window of shared memory has no traffic to carry, and stays with the host's osc/sm. */
static int query(ompi_win_t *win, void **base, size_t size, tern_host_osc_unit_t unit,
                 ompi_communicator_t *comm, opal_info_t *info, int flavor)
{
    TERN_CALL_SCOPE;
    (void)win, (void)base, (void)size, (void)unit, (void)comm, (void)info;
    if (flavor == MPI_WIN_FLAVOR_SHARED)
        return -1;
    if (!tern_host_osc_is_chosen())
        return ABOVE_ALL;
    /* The host's components drive tern's BTLs themselves, and know nothing of its progress lock. */
    tern_progress_thread_stop();
    return BELOW_ALL;
}

static int finalize(void)
{
    return OMPI_SUCCESS;
}

void tern_osc_register(void)
{
    static ompi_osc_base_component_t component = {
        .osc_version = {TERN_HOST_OSC_VERSION, TERN_HOST_COMPONENT("tern")},
        .osc_query = query,
        .osc_select = select_window,
        .osc_finalize = finalize};
    tern_describe_window = tern_osc_describe;
    mca_base_component_list_item_t *item = OBJ_NEW(mca_base_component_list_item_t);
    item->cli_component = &component.osc_version;
    opal_list_append(&ompi_osc_base_framework.framework_components, &item->super);
}
