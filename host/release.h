/* What host.c and the file for each release of Open MPI need of each other. */
#pragma once

#include "host/host.h"

#include "ompi/runtime/mpiruntime.h"

#if OMPI_MAJOR_VERSION == 4
#include "ompi/mca/rte/rte.h"
#include "opal/mca/pmix/pmix.h"
#define TERN_HOST_SCOPE_JOB OPAL_PMIX_GLOBAL
#define TERN_HOST_SCOPE_NODE OPAL_PMIX_LOCAL
#else
#include "ompi/runtime/ompi_rte.h"
#include "opal/mca/pmix/pmix-internal.h"
#define TERN_HOST_SCOPE_JOB PMIX_GLOBAL
#define TERN_HOST_SCOPE_NODE PMIX_LOCAL
#endif

/* Returns what the info asks for, or zero. */
size_t tern_host_wanted_alignment(opal_info_t *info);

/* Calls a stock component's handler. */
void tern_host_trigger(const mca_btl_active_message_callback_t *trigger,
                       const tern_receive_descriptor_t *arrival, mca_btl_base_segment_t *segments,
                       size_t count);

/* Calls what tern_host_register_tag was given. */
TERN_INLINE void tern_host_hand_up(void *handler, mca_btl_base_module_t *btl, uint8_t tag,
                                   const mca_btl_base_segment_t *segments, size_t count)
{
    tern_receive_descriptor_t arrival = {.btl = btl, .tag = tag};
    for (size_t i = 0; i < tern_min(count, 2); i++)
        arrival.segments[i] = (tern_segment_t){segments[i].seg_addr.pval, segments[i].seg_len};
    ((tern_handler_t)handler)(&arrival);
}
