/* Persistent requests. Each start makes an ordinary request that completes the persistent one. */
#pragma once

#include "pml/engine/completion.h"

int tern_isend_init(const void *address, size_t count, ompi_datatype_t *datatype, int destination,
                    int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                    ompi_request_t **handle);
int tern_irecv_init(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
                    ompi_communicator_t *comm, ompi_request_t **handle);
int tern_start(size_t count, ompi_request_t **handles);

/* These do the same within a call of tern's, or on the progress thread. */
ompi_request_t *tern_persistent_new(bool is_send, const void *address, size_t count,
                                    ompi_datatype_t *datatype, int peer, int tag,
                                    ompi_communicator_t *comm);
int tern_persistent_start(ompi_request_t *handle);
void tern_persistent_free(ompi_request_t *handle);

static inline bool tern_is_persistent(const ompi_request_t *request)
{
    return request->req_start == tern_start;
}

/* Returns the send or receive that a handle of any kind stands for, or null if that is not tern's.
 */
tern_request_t *tern_request_behind(const ompi_request_t *handle);
