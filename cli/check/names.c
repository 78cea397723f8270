/* Asks Open MPI where a rank runs, which MPI itself tells a rank only of its own node. */
#include "cli/check/names.h"

#include "cli/text.h"
#include "host/host.h"

char *tern_node_of(int rank)
{
    const opal_proc_t *proc = opal_proc_for_name(tern_host_name_of_rank((size_t)rank));
    return tern_format("%s", proc ? tern_host_name(proc) : "unknown");
}

char *tern_node_and_rank(int rank)
{
    TERN_SCOPED char *node = tern_node_of(rank);
    return tern_format("%s (rank %d)", node, rank);
}
