/* The launcher's name service, with which a job's ranks can agree on one of them. Each call does
 * nothing where there is none, as under srun. */
#pragma once

typedef enum {
    TERN_NO_PUBLISHER,
    TERN_THIS_RANK,
    TERN_ANOTHER_RANK,
    TERN_SEVERAL_RANKS
} tern_publisher_t;

void tern_host_publish_name(char *key);
void tern_host_unpublish_name(char *key);

/* Of those who have published the key, some servers name the earliest and some the latest. */
tern_publisher_t tern_host_lookup_name(char *key);
