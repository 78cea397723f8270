/* Communicators that are new, freed or span two jobs. Needs an even number of ranks. */
#include "test/support/pair.h"

static const char *program;

static void use_and_free(MPI_Comm *comm)
{
    exchange_some_sizes(*comm);
    MPI_Comm_free(comm);
}

static void used_at_once(void)
{
    for (int round = 0; round < 20; round++) {
        MPI_Comm half, inter, merged, copy;
        MPI_Request request;
        MPI_Comm_split(WORLD, rank % 2, rank, &half);
        MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 9, &inter);
        exchange_some_sizes(inter);
        MPI_Intercomm_merge(inter, rank % 2, &merged);
        exchange_some_sizes(merged);
        MPI_Comm_idup(merged, &copy, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        use_and_free(&copy);
        use_and_free(&half);
        MPI_Comm_free(&merged);
        MPI_Comm_free(&inter);
    }
}

/* Each round leaves a message behind, which has arrived by the free or, in odd rounds, may not. */
static void stale(void)
{
    for (int round = 0; round < 50; round++) {
        MPI_Comm comm;
        int got = round;
        MPI_Comm_dup(WORLD, &comm);
        if (rank == SENDER) {
            MPI_Ssend(&round, 1, MPI_INT, RECEIVER, 0, comm);
            MPI_Send(&(int){-1}, 1, MPI_INT, RECEIVER, 0, comm);
        } else if (rank == RECEIVER) {
            MPI_Recv(&got, 1, MPI_INT, SENDER, 0, comm, MPI_STATUS_IGNORE);
            if (round % 2 == 0)
                MPI_Probe(SENDER, 0, comm, MPI_STATUS_IGNORE);
        }
        EXPECT(got == round, "%d in round %d", got, round);
        MPI_Comm_free(&comm);
    }
}

static void freed_in_use(void)
{
    for (int i = 0; i < COUNT_OF(SOME_SIZES); i++) {
        int size = SOME_SIZES[i];
        unsigned char *from = filled(2 * (size_t)size, i), *to = zeroed(2 * (size_t)size);
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Request send, receive;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Type_vector(size, 1, 2, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        MPI_Irecv(to, 1, type, rank ^ 1, 0, comm, &receive);
        MPI_Issend(from, 1, type, rank ^ 1, 0, comm, &send);
        MPI_Request_free(&send);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        for (int j = 0; j < 2 * size; j++)
            EXPECT(to[j] == (j % 2 ? 0 : from[j]), "byte %d of %d", j, size);
        MPI_Barrier(WORLD);
        free(from);
        free(to);
    }
}

static void spawn_and_connect(void)
{
    MPI_Comm parent, inter, merged, joined;
    MPI_Comm_get_parent(&parent);
    bool is_child = parent != MPI_COMM_NULL;
    inter = parent;
    if (!is_child)
        MPI_Comm_spawn(program, (char *[]){"spawn_and_connect", NULL}, ranks, MPI_INFO_NULL, 0,
                       WORLD, &inter, MPI_ERRCODES_IGNORE);
    exchange_some_sizes(inter);
    MPI_Intercomm_merge(inter, is_child, &merged);
    char port[MPI_MAX_PORT_NAME] = "";
    if (!is_child && rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, merged);
    use_and_free(&merged);
    (is_child ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, WORLD, &joined);
    exchange_some_sizes(joined);
    MPI_Comm_disconnect(&joined);
    MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"used_at_once", used_at_once},
                                        {"stale", stale},
                                        {"freed_in_use", freed_in_use},
                                        {"spawn_and_connect", spawn_and_connect},
                                        {0}};
    program = argv[0];
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
