/* The MPI_T variables from which tern-check learns of a peer, on three ranks of one node. */
#include "test/support/harness.h"

static void expect_values(const char *name, MPI_Comm comm, int count, const int *expected)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    int index, found, values[3];
    EXPECT(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_GENERIC, &index) == MPI_SUCCESS, "%s", name);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, &comm, &handle, &found);
    EXPECT(found == count, "%s has %d values", name, found);
    MPI_T_pvar_read(session, handle, values);
    for (int i = 0; i < count; i++)
        EXPECT(values[i] == expected[i], "%s is %d for rank %d", name, values[i], i);
    MPI_T_pvar_session_free(&session);
}

/* It comes first, before any collective. The job sets the limits. */
static void only_ranks_that_were_sent_to(void)
{
    if (rank == 2)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank != 0)
        return;
    expect_values("pml_tern_peer_transport", MPI_COMM_WORLD, 3, (int[]){0, 0, 0});
    MPI_Send(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD);
    expect_values("pml_tern_peer_rails", MPI_COMM_WORLD, 3, (int[]){0, 0, 1});
    expect_values("pml_tern_peer_eager_limit", MPI_COMM_WORLD, 3, (int[]){0, 0, 1000});
    expect_values("pml_tern_peer_medium_limit", MPI_COMM_WORLD, 3, (int[]){0, 0, 5000});
}

static void remote_group_of_an_intercommunicator(void)
{
    MPI_Comm own, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &own);
    MPI_Intercomm_create(own, 0, MPI_COMM_WORLD, rank == 0, 0, &inter);
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, inter);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, inter);
        expect_values("pml_tern_peer_rails", inter, 2, (int[]){1, 1});
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, inter, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&own);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"only_ranks_that_were_sent_to", only_ranks_that_were_sent_to},
        {"remote_group_of_an_intercommunicator", remote_group_of_an_intercommunicator},
        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
