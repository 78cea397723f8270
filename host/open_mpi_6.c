/* Open MPI 6.0, where it differs from 5.0: a communicator or a session may have a buffer of its own
 * for buffered sends. */
#include "host/host.h"

#include "ompi/instance/instance.h"

/* This precedes each copy, within MPI_BSEND_OVERHEAD. The host would choose the buffer anew when
 * the copy is freed, and take the wrong one if the program has attached another since. */
typedef struct prefix {
    void *buffer; /* null for the process's own */
} prefix_t;

static void *own_buffer_of(ompi_communicator_t *comm)
{
    void *buffer = ompi_comm_bsend_buffer_get(comm);
    return buffer || comm->instance == MPI_SESSION_NULL
               ? buffer
               : ompi_instance_bsend_buffer_get(comm->instance);
}

void *tern_host_bsend_alloc(ompi_communicator_t *comm, size_t size)
{
    prefix_t prefix = {own_buffer_of(comm)};
    ompi_communicator_t stand_in = {.bsend_buffer = prefix.buffer, .instance = MPI_SESSION_NULL};
    char *room = mca_pml_base_bsend_request_alloc_buf(&stand_in, sizeof prefix + size);
    if (!room)
        return NULL;
    memcpy(room, &prefix, sizeof prefix);
    return room + sizeof prefix;
}

void tern_host_bsend_free(void *copy)
{
    prefix_t prefix;
    char *room = (char *)copy - sizeof prefix;
    memcpy(&prefix, room, sizeof prefix);
    ompi_communicator_t stand_in = {.bsend_buffer = prefix.buffer, .instance = MPI_SESSION_NULL};
    mca_pml_base_bsend_request_free(&stand_in, room);
}
