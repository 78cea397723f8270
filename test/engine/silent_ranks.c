/* What the ranks of a communicator cost that never speak. A job of that size cannot run here, so
 * the PML is given a copy of MPI_COMM_SELF with a group of 100,000. */
#include "host/host.h"

#include <malloc.h>

enum { MEMBERS = 100000, MOST_BYTES = 16 };

static size_t allocated(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    return heap.uordblks + heap.hblkhd;
}

int main(void)
{
    static ompi_proc_t *members[MEMBERS];
    MPI_Init(NULL, NULL);
    ompi_communicator_t comm = *(ompi_communicator_t *)MPI_COMM_SELF;
    ompi_group_t group = *comm.c_local_group;
    for (int i = 0; i < MEMBERS; i++)
        members[i] = ompi_proc_local();
    group.grp_proc_count = MEMBERS;
    group.grp_proc_pointers = members;
    comm.c_local_group = comm.c_remote_group = &group;
    comm.TERN_HOST_COMM_INDEX = 1000;

    size_t before = allocated();
    int sent = 42, got = 0;
    mca_pml.pml_add_comm(&comm);
    mca_pml.pml_send(&sent, 1, MPI_INT, MEMBERS - 1, 0, MCA_PML_BASE_SEND_STANDARD, &comm);
    mca_pml.pml_recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, &comm, MPI_STATUS_IGNORE);
    size_t each = (allocated() - before + MEMBERS - 1) / MEMBERS;
    printf("bytes for each silent rank: %zu\n", each);
    mca_pml.pml_del_comm(&comm);
    MPI_Finalize();
    return got != sent || each > MOST_BYTES;
}
