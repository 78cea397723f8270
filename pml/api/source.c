/* Finds the source of the receive behind a handle. */
#include "pml/api/source.h"

#include "pml/engine/wait.h"

void tern_note_source_slowly(const ompi_request_t *handle)
{
    const tern_request_t *request = tern_request_behind(handle);
    if (request && !request->is_send)
        tern_wait_note_source(request->super.req_mpi_object.comm, request->posted.wanted.source);
}
