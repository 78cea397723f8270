/* Shares or registers a new window's memory, and exchanges its addresses. */
#include "osc/memory.h"

#include <unistd.h>

#include "tern/component.h"
#include "util/memory.h"

/* The ranks take the minimum of each member. So a flag stays set only if all have set it, and the
 * transport equals its negated copy only if all have chosen the same. */
typedef struct vote {
    int is_on_node, has_device_atomics;
    int transport, minus_transport;
} vote_t;

static void reduce(const tern_osc_window_t *window, void *values, int count, MPI_Datatype type,
                   MPI_Op op)
{
    ompi_communicator_t *comm = window->comm;
    comm->c_coll->coll_allreduce(MPI_IN_PLACE, values, count, type, op, comm,
                                 comm->c_coll->coll_allreduce_module);
}

static bool holds_on_all(const tern_osc_window_t *window, bool condition)
{
    int all = condition;
    reduce(window, &all, 1, MPI_INT, MPI_MIN);
    return all;
}

static bool is_network(const mca_btl_base_module_t *btl)
{
    return tern_btl_component_of(&btl->btl_component->btl_version)->is_network;
}

/* Only the kernel makes a packet cost a microsecond. */
static bool is_over_sockets(const mca_btl_base_module_t *btl)
{
    return tern_transport_of(btl)->attributes.packet_overhead >= 1000;
}

/* A key is good only on the module that made it. Each rank registers with its first one, so the
 * first must lead to the first everywhere. tcp does not reach the rank itself, and is left to
 * commands, which are as quick there as its own puts and gets. */
static bool reaches_all(const tern_osc_window_t *window, mca_btl_base_module_t *btl,
                        bool *has_device_atomics)
{
    const tern_btl_rma_t *rma = &tern_transport_of(btl)->rma;
    *has_device_atomics = rma->has_device_atomics;
    for (int rank = 0; rank < ompi_comm_size(window->comm); rank++) {
        struct mca_btl_base_endpoint_t *endpoint =
            tern_peer_rdma_endpoint(ompi_comm_peer_lookup(window->comm, rank), btl);
        if (!endpoint || (rma->reaches_first_module && !rma->reaches_first_module(endpoint)))
            return false;
        *has_device_atomics = *has_device_atomics && rma->has_device_atomics(endpoint);
    }
    return true;
}

/* A device would need the key of each region of a dynamic window. */
static mca_btl_base_module_t *best_transport(const tern_osc_window_t *window, vote_t *vote)
{
    mca_btl_base_module_t *best = NULL;
    const mca_btl_base_component_t *previous = NULL;
    mca_btl_base_selected_module_t *selected;
    OPAL_LIST_FOREACH (selected, &mca_btl_base_modules_initialized,
                       mca_btl_base_selected_module_t) {
        mca_btl_base_module_t *btl = selected->btl_module;
        bool is_first = btl->btl_component != previous, has_device_atomics;
        previous = btl->btl_component;
        if (is_first && !tern_transport_is_stock(tern_transport_of(btl)) &&
            btl->btl_registration_handle_size <= sizeof window->addresses->key &&
            (!best || btl->btl_exclusivity > best->btl_exclusivity) &&
            !(window->is_dynamic && is_network(btl)) &&
            reaches_all(window, btl, &has_device_atomics)) {
            best = btl;
            vote->has_device_atomics = has_device_atomics;
            vote->transport = (int)btl->btl_exclusivity;
        }
    }
    vote->minus_transport = -vote->transport;
    return best;
}

static vote_t choose_transport(tern_osc_window_t *window)
{
    vote_t vote = {.is_on_node = !ompi_group_have_remote_peers(window->comm->c_local_group)};
    mca_btl_base_module_t *btl = best_transport(window, &vote);
    reduce(window, &vote, sizeof vote / sizeof(int), MPI_INT, MPI_MIN);
    window->btl = vote.transport && vote.transport == -vote.minus_transport ? btl : NULL;
    window->is_over_sockets = window->btl && is_over_sockets(btl);
    return vote;
}

/* Rank 0 makes it. It fails on all ranks if one cannot attach it, as from another container. */
static bool share_segment(tern_osc_window_t *window, size_t size)
{
    ompi_communicator_t *comm = window->comm;
    tern_shared_name_t *name = &window->segment_name;
    if (!window->rank && !(window->segment = tern_shared_create(name, size)))
        *name = (tern_shared_name_t){0};
    comm->c_coll->coll_bcast(name, sizeof *name, MPI_BYTE, 0, comm,
                             comm->c_coll->coll_bcast_module);
    if (window->rank && name->size)
        window->segment = tern_shared_attach(name);
    bool is_shared = holds_on_all(window, window->segment);
    if (!window->rank && window->segment)
        tern_shared_unlink(name);
    if (!is_shared && window->segment) {
        tern_shared_detach(name, window->segment);
        window->segment = NULL;
    }
    return is_shared;
}

static void gather(const tern_osc_window_t *window, void *all, size_t each)
{
    ompi_communicator_t *comm = window->comm;
    comm->c_coll->coll_allgather(MPI_IN_PLACE, 0, MPI_BYTE, all, (int)each, MPI_BYTE, comm,
                                 comm->c_coll->coll_allgather_module);
}

/* The states come first, and then each rank's memory on pages of its own. */
static void map_window(tern_osc_window_t *window, const tern_osc_memory_t *memory)
{
    size_t ranks = (size_t)ompi_comm_size(window->comm), page = (size_t)getpagesize();
    size_t size = tern_round_up(ranks * window->state_size, page), own = 0;
    bool fits = true;
    if (memory->is_allocated) {
        uint64_t *sizes = tern_calloc(ranks, sizeof *sizes);
        size_t slack = memory->alignment > page ? memory->alignment : 0;
        sizes[window->rank] = tern_round_up(memory->size + slack, page);
        gather(window, sizes, sizeof *sizes);
        for (size_t rank = 0; rank < ranks; rank++) {
            own = rank == (size_t)window->rank ? size : own;
            fits &= !__builtin_add_overflow(size, sizes[rank], &size) && size < INT64_MAX;
        }
        free(sizes);
    }
    if (!fits || !share_segment(window, size))
        return;
    window->state_kind = TERN_OSC_MAPPED_STATE;
    window->states = window->segment;
    window->is_mapped = memory->is_allocated;
    if (window->is_mapped) {
        window->base = window->segment + own;
        window->base += -(uintptr_t)window->base % memory->alignment;
    }
}

static mca_btl_base_registration_handle_t *expose(const tern_osc_window_t *window, void *base,
                                                  size_t size, uint64_t *key)
{
    mca_btl_base_module_t *btl = window->btl;
    mca_btl_base_registration_handle_t *handle =
        btl->btl_register_mem(btl, MCA_BTL_ENDPOINT_ANY, base, size, MCA_BTL_REG_FLAG_ACCESS_ANY);
    memcpy(key, tern_allocated(handle, size), btl->btl_registration_handle_size);
    return handle;
}

static void publish(tern_osc_window_t *window, const tern_osc_memory_t *memory)
{
    tern_osc_address_t *own = &window->addresses[window->rank];
    *own =
        (tern_osc_address_t){.base = window->is_mapped ? (uint64_t)(window->base - window->segment)
                                                       : (uintptr_t)window->base,
                             .size = memory->size,
                             .unit = memory->unit,
                             .state = (uintptr_t)window->states};
    if (window->btl) {
        window->registration =
            expose(window, window->base, window->is_dynamic ? SIZE_MAX : memory->size, own->key);
        if (window->state_kind == TERN_OSC_DEVICE_STATE)
            window->state_registration =
                expose(window, window->states, window->state_size, own->state_key);
    }
    gather(window, window->addresses, sizeof *own);
}

int tern_osc_memory_open(tern_osc_window_t *window, tern_osc_memory_t *memory)
{
    size_t ranks = (size_t)ompi_comm_size(window->comm);
    window->addresses = tern_calloc(ranks, sizeof *window->addresses);
    window->base = memory->base;
    window->state_size =
        tern_round_up(window->is_dynamic ? sizeof(tern_osc_state_t)
                                         : offsetof(tern_osc_state_t, unlisted_regions),
                      TERN_CACHE_LINE);
    vote_t vote = ranks > 1 ? choose_transport(window) : (vote_t){0};
    if (vote.is_on_node && (memory->is_allocated || (window->btl && !is_network(window->btl))))
        map_window(window, memory);
    /* Without states, nothing would tell an origin what a dynamic window has attached. */
    if (window->is_mapped || (window->is_dynamic && !window->states))
        window->btl = NULL;
    if (!window->states && (ranks == 1 || (window->btl && vote.has_device_atomics))) {
        window->state_kind = ranks == 1 ? TERN_OSC_MAPPED_STATE : TERN_OSC_DEVICE_STATE;
        window->states = tern_calloc_lines(window->state_size);
    }
    if (memory->is_allocated && !window->is_mapped) {
        int error = posix_memalign(&window->allocated, memory->alignment, memory->size);
        window->base = window->allocated;
        if (!holds_on_all(window, !error))
            return MPI_ERR_NO_MEM;
    }
    memory->base = window->base;
    publish(window, memory);
    return OMPI_SUCCESS;
}

void tern_osc_memory_close(tern_osc_window_t *window)
{
    if (window->registration)
        window->btl->btl_deregister_mem(window->btl, window->registration);
    if (window->state_registration)
        window->btl->btl_deregister_mem(window->btl, window->state_registration);
    if (window->segment)
        tern_shared_detach(&window->segment_name, window->segment);
    else
        free(window->states);
    free(window->allocated);
    free(window->addresses);
}
