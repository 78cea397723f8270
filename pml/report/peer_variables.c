/* MPI_T variables that tell how each rank of a communicator is reached. Each has one int for each
 * rank, which is zero until this process has sent to that rank on that communicator. */
#include "pml/engine/peers.h"
#include "pml/report/state.h"
#include "tern/component.h"
#include "util/memory.h"

typedef struct variable {
    const char *name, *help;
    size_t (*value_of)(const tern_peer_t *peer);
} variable_t;

/* The rails of one transport share the number of the first. */
static size_t number_of(const mca_btl_base_module_t *btl)
{
    size_t at = 0;
    while (tern_transports.all[at].btl->btl_component != btl->btl_component)
        at++;
    return at + 1;
}

static size_t transport_of(const tern_peer_t *peer)
{
    return number_of(peer->rails[0].btl);
}

static size_t rails_of(const tern_peer_t *peer)
{
    return peer->rail_count;
}

static size_t eager_limit_of(const tern_peer_t *peer)
{
    return peer->tuning.eager_limit;
}

static size_t medium_limit_of(const tern_peer_t *peer)
{
    return tern_max(peer->tuning.eager_limit, peer->tuning.medium_limit);
}

static const variable_t variables[] = {
    {"peer_transport", "The transport to each rank, which the enumeration names", transport_of},
    {"peer_rails", "Rails in use to each rank", rails_of},
    {"peer_eager_limit", "Most bytes in a message of one packet to each rank", eager_limit_of},
    {"peer_medium_limit", "Most bytes in a message with no handshake to each rank",
     medium_limit_of},
};

static int count_destinations(ompi_communicator_t *comm)
{
    return OMPI_COMM_IS_INTER(comm) ? ompi_comm_remote_size(comm) : ompi_comm_size(comm);
}

static int on_event(mca_base_pvar_t *pvar, mca_base_pvar_event_t event, void *comm, int *count)
{
    (void)pvar;
    if (event == MCA_BASE_PVAR_HANDLE_BIND)
        *count = count_destinations(comm);
    return OPAL_SUCCESS;
}

static int read_values(const mca_base_pvar_t *pvar, void *values, void *comm)
{
    const variable_t *variable = pvar->ctx;
    for (int rank = 0; rank < count_destinations(comm); rank++) {
        const tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(tern_context_of(comm), rank);
        const tern_peer_t *peer = comm_peer ? tern_peer_behind(comm_peer) : NULL;
        ((int *)values)[rank] = peer ? (int)tern_min(variable->value_of(peer), INT_MAX) : 0;
    }
    return OPAL_SUCCESS;
}

static mca_base_var_enum_t *new_transport_names(void)
{
    mca_base_var_enum_value_t *items = tern_calloc(tern_transports.count + 2, sizeof *items);
    size_t count = 0;
    items[count++] = (mca_base_var_enum_value_t){0, "none"};
    for (size_t i = 0; i < tern_transports.count; i++) {
        const mca_btl_base_module_t *btl = tern_transports.all[i].btl;
        if (number_of(btl) == i + 1)
            items[count++] =
                (mca_base_var_enum_value_t){(int)i + 1, tern_btl_short_name(btl->btl_component)};
    }
    mca_base_var_enum_t *names = NULL;
    mca_base_var_enum_create("tern_transports", items, &names);
    free(items);
    return names;
}

void tern_peer_variables_register(void)
{
    mca_base_var_enum_t *names = new_transport_names();
    for (const variable_t *each = variables; each < variables + TERN_COUNT_OF(variables); each++)
        mca_base_component_pvar_register(
            &mca_pml_tern_component.pmlm_version, each->name, each->help, OPAL_INFO_LVL_5,
            MCA_BASE_PVAR_CLASS_GENERIC, MCA_BASE_VAR_TYPE_INT,
            each->value_of == transport_of ? names : NULL, MPI_T_BIND_MPI_COMM,
            MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_values, NULL,
            on_event, (void *)each);
    if (names)
        OBJ_RELEASE(names);
}
