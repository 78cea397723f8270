// Rank 1 is late, and with an argument it never comes. Every name has markup in it.
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>
#include <unistd.h>

struct script {};

namespace solver {
template <class T> __attribute__((always_inline)) inline void meet(MPI_Comm comm)
{
#line 100 "<img src=x onerror=alert(1)>.cc"
    MPI_Barrier(comm);
}

template <class T> __attribute__((noinline)) int step(MPI_Comm comm, int rank, bool hangs)
{
    if (rank == 1)
#line 200
        usleep(hangs ? 100000000 : 500000);
#line 300
    meet<T>(comm);
    return rank;
}
} // namespace solver

int main(int argc, char **)
{
    int rank;
    MPI_Comm comm;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "</pre><b>\"\\\xff");
    MPI_Comm_rank(comm, &rank);
#line 400
    solver::step<script>(comm, rank, argc > 1);
    return MPI_Finalize();
}
