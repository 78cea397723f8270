/* The names of the ranks' nodes. They come from the launcher, so they need no working network. */
#pragma once

/* The name is to be freed. */
char *tern_node_of(int rank);

/* Returns "NODE (rank N)", to be freed. */
char *tern_node_and_rank(int rank);
