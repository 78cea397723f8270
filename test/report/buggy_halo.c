/* buggy_halo FAULT [DOUBLES]: a solver on a ring of ranks, with faults that people really write.
 * The tests find a line by the name at its end. */
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STEPS = 100, FAULTY_STEP = 50 };

static const char *fault;
static int rank, ranks, left, right, count;
static double *face, *from_left, *from_right;
static MPI_Comm ring, row;
static MPI_Win window = MPI_WIN_NULL;

static bool has(const char *name)
{
    return strcmp(fault, name) == 0;
}

static void exchange(int step)
{
    bool errs = (has("tag") || has("test")) && rank == ranks - 1 && step == FAULTY_STEP;
    MPI_Request requests[4];
    MPI_Irecv(from_left, count, MPI_DOUBLE, left, 1, ring, &requests[0]);
    MPI_Irecv(from_right, count, MPI_DOUBLE, right, 2, ring, &requests[1]);
    MPI_Isend(face, count, MPI_DOUBLE, right, errs ? 2 : 1, ring, &requests[2]);
    MPI_Isend(face, count, MPI_DOUBLE, left, 2, ring, &requests[3]);
    for (int done = !has("test"); !done;)
        MPI_Testall(4, requests, &done, MPI_STATUSES_IGNORE); // testall
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);            // waitall
}

static void go_wrong(void)
{
    double value = 1;
    for (volatile bool spins = has("spin") && rank == 2; spins;) // spin
        continue;
    if (has("coll") && rank == 2)
        MPI_Bcast(&value, 1, MPI_DOUBLE, 0, ring); // bcast
    if (has("sub") && rank == 0)
        MPI_Recv(&value, 1, MPI_DOUBLE, 0, 9, row, MPI_STATUS_IGNORE); // recv
    if (has("rma")) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window); // lock
        MPI_Put(face, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, window);
        MPI_Win_flush(0, window);
        MPI_Barrier(ring); // barrier
        MPI_Win_unlock(0, window);
    }
}

static void solve(void)
{
    for (int step = 0; step < STEPS; step++) {
        if (has("rmatraffic")) {
            MPI_Win_fence(0, window);
            MPI_Put(face, count, MPI_DOUBLE, right, 0, count, MPI_DOUBLE, window); // put
            MPI_Win_fence(0, window);
            continue;
        }
        if (has("sendsend")) {
            MPI_Send(face, count, MPI_DOUBLE, right, 1, ring); // send
            MPI_Recv(from_left, count, MPI_DOUBLE, left, 1, ring, MPI_STATUS_IGNORE);
            continue;
        }
        exchange(step);
        if (has("imbalance") && rank == 2)
            usleep(30000);
        if (step == FAULTY_STEP && has("early") && rank == 2)
            break;
        if (step == FAULTY_STEP)
            go_wrong();
        double residual = 1, sum;
        MPI_Allreduce(&residual, &sum, 1, MPI_DOUBLE, MPI_SUM, ring); // allreduce
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    fault = argv[1];
    count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 20000;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, (int[]){1}, 0, &ring);
    MPI_Comm_rank(ring, &rank);
    MPI_Comm_split(ring, rank % 2, -rank, &row);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    face = calloc(3 * (size_t)count, sizeof *face);
    from_left = face + count;
    from_right = from_left + count;
    double *memory;
    if (has("rma") || has("rmatraffic"))
        MPI_Win_allocate(count * (MPI_Aint)sizeof *face, sizeof *face, MPI_INFO_NULL, ring, &memory,
                         &window);
    solve();
    if (window != MPI_WIN_NULL)
        MPI_Win_free(&window);
    MPI_Finalize(); // finalize
    return 0;
}
