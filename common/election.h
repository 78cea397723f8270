/* Picks one of the ranks that have the same thing to say. No other rank takes part. */
#pragma once

#include <stdbool.h>

/* `directory` is one that the job's ranks on this node share, and may be null. */
bool tern_is_first_on_node(const char *directory, const char *subject);

typedef enum {
    TERN_ELECTION_WON,
    TERN_ELECTION_LOST,
    TERN_ELECTION_TIED,
    TERN_ELECTION_IMPOSSIBLE
} tern_election_t;

/* It needs a launcher with a name service, which mpirun has and srun has not. */
tern_election_t tern_elect_in_job(const char *subject, unsigned rank);
