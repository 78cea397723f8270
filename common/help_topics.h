/* The text of tern's messages, which help.awk compiles from the help.txt files. Open MPI 6.0 reads
 * no help files but its own. */
#pragma once

typedef struct tern_help_topic {
    const char *name, *format;
} tern_help_topic_t;

/* The last has no name. */
extern const tern_help_topic_t tern_help_topics[];
