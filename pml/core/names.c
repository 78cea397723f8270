/* How messages to the user speak of a communicator or a window. */
#include "pml/core/context.h"

/* Of how one was made, the host keeps only a word in a name of its own. */
static const char *kind_of(const ompi_communicator_t *comm, const char *hosts_name)
{
    return OMPI_COMM_IS_CART(comm)                                     ? "Cartesian communicator"
           : OMPI_COMM_IS_GRAPH(comm) || OMPI_COMM_IS_DIST_GRAPH(comm) ? "graph communicator"
           : strstr(hosts_name, " SPLIT")                              ? "split communicator"
           : strstr(hosts_name, " DUP ")                               ? "duplicate communicator"
                                                                       : "communicator";
}

tern_name_t tern_comm_name(const ompi_communicator_t *comm)
{
    const ompi_win_t *window = tern_context_of(comm) ? tern_context_of(comm)->window : NULL;
    const char *given = window ? window->w_name : comm->c_name;
    given = given ? given : "";
    tern_name_t name;
    int size = comm->c_local_group->grp_proc_count;
    if (*given && (window || comm->c_flags & OMPI_COMM_NAMEISSET))
        snprintf(name.text, sizeof name.text, "%s%.80s", window ? "the window " : "", given);
    else if (OMPI_COMM_IS_INTER(comm))
        snprintf(name.text, sizeof name.text, "an unnamed intercommunicator of %d and %d ranks",
                 size, comm->c_remote_group->grp_proc_count);
    else
        snprintf(name.text, sizeof name.text, "an unnamed %s of %d rank%s",
                 window ? "window" : kind_of(comm, given), size, size == 1 ? "" : "s");
    return name;
}
