/* Tells the wait loop where the message of a pending request is to come from. */
#pragma once

#include "pml/api/persistent.h"

void tern_note_source_slowly(const ompi_request_t *handle);

TERN_INLINE void tern_note_source_of(const ompi_request_t *handle)
{
    if (tern_transports_need_networks())
        tern_note_source_slowly(handle);
}
