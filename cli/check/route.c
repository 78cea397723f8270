/* Reads the PML's performance variables. */
#include "cli/check/route.h"

#include "cli/text.h"

static const struct {
    const char *name, *counter;
} protocols[TERN_COUNTED_PROTOCOLS] = {
    {"eager", "pml_tern_eager_messages"},
    {"medium", "pml_tern_medium_messages"},
    {"rendezvous by copy", "pml_tern_copied_bytes"},
    {"rendezvous by get", "pml_tern_got_bytes"},
    {"rendezvous by put", "pml_tern_put_bytes"},
};

static const char transport_variable[] = "pml_tern_peer_transport";

static MPI_T_pvar_session session;
static MPI_T_pvar_handle counters[TERN_COUNTED_PROTOCOLS];

static void expect_readable(int result, const char *name)
{
    if (result != MPI_SUCCESS)
        tern_refuse("cannot read tern's variable %s: MPI_T has returned %d. Use the tern-check "
                    "that was installed with the tern of this job.",
                    name, result);
}

static int index_of(const char *name, int variable_class)
{
    int index;
    expect_readable(MPI_T_pvar_get_index(name, variable_class, &index), name);
    return index;
}

bool tern_variables_open(void)
{
    expect_readable(MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0}), transport_variable);
    expect_readable(MPI_T_pvar_session_create(&session), transport_variable);
    /* tern offers this only once Open MPI has chosen it. */
    if (MPI_T_pvar_get_index(transport_variable, MPI_T_PVAR_CLASS_GENERIC, &(int){0}) !=
        MPI_SUCCESS)
        return false;
    for (int i = 0; i < TERN_COUNTED_PROTOCOLS; i++) {
        int index = index_of(protocols[i].counter, MPI_T_PVAR_CLASS_COUNTER);
        expect_readable(MPI_T_pvar_handle_alloc(session, index, NULL, &counters[i], &(int){0}),
                        protocols[i].counter);
    }
    return true;
}

void tern_variables_close(void)
{
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

static int read_for_rank(const char *name, MPI_Comm comm, int rank)
{
    MPI_T_pvar_handle handle;
    int index = index_of(name, MPI_T_PVAR_CLASS_GENERIC), values[2];
    expect_readable(MPI_T_pvar_handle_alloc(session, index, &comm, &handle, &(int){0}), name);
    expect_readable(MPI_T_pvar_read(session, handle, values), name);
    MPI_T_pvar_handle_free(session, &handle);
    return values[rank];
}

static void name_transport(int transport, char name[TERN_TRANSPORT_NAME_SIZE])
{
    MPI_T_enum names;
    int unused, result = MPI_T_pvar_get_info(index_of(transport_variable, MPI_T_PVAR_CLASS_GENERIC),
                                             NULL, &(int){0}, &unused, &unused,
                                             &(MPI_Datatype){MPI_DATATYPE_NULL}, &names, NULL,
                                             &(int){0}, &unused, &unused, &unused, &unused);
    for (int item = 0, value = -1; result == MPI_SUCCESS && value != transport; item++)
        result = MPI_T_enum_get_item(names, item, &value, name, &(int){TERN_TRANSPORT_NAME_SIZE});
    expect_readable(result, transport_variable);
}

tern_route_t tern_route_to(MPI_Comm comm, int rank)
{
    tern_route_t route = {.rails = read_for_rank("pml_tern_peer_rails", comm, rank),
                          .eager_limit = read_for_rank("pml_tern_peer_eager_limit", comm, rank),
                          .medium_limit = read_for_rank("pml_tern_peer_medium_limit", comm, rank)};
    name_transport(read_for_rank(transport_variable, comm, rank), route.transport);
    return route;
}

tern_protocol_counts_t tern_protocol_counts(void)
{
    tern_protocol_counts_t counts;
    for (int i = 0; i < TERN_COUNTED_PROTOCOLS; i++)
        expect_readable(MPI_T_pvar_read(session, counters[i], &counts.values[i]),
                        protocols[i].counter);
    return counts;
}

unsigned tern_protocols_since(const tern_protocol_counts_t *before)
{
    tern_protocol_counts_t now = tern_protocol_counts();
    unsigned grown = 0;
    for (int i = 0; i < TERN_COUNTED_PROTOCOLS; i++)
        grown |= (unsigned)(now.values[i] > before->values[i]) << i;
    return grown;
}

const char *tern_protocol_name(int protocol)
{
    return protocols[protocol].name;
}
