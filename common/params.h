/* MCA parameters and performance variables.
 *
 * Parameters are registered as strings and parsed here, because the host reads "lots" as 0 and
 * "64 k" as 64. */
#pragma once

#include "common/threads.h"

/* A size that is set to "auto" has this value. */
#define TERN_AUTO SIZE_MAX

typedef enum {
    TERN_PARAM_SIZE, /* these four set a size_t */
    TERN_PARAM_SWITCH,
    TERN_PARAM_WORD, /* to a position among the words */
    TERN_PARAM_TIME, /* to milliseconds */
    TERN_PARAM_LIST, /* a char **: the names between commas, or null for none */
    TERN_PARAM_TEXT  /* a const char *, which is null if the text is empty */
} tern_param_kind_t;

typedef struct tern_param {
    const char *name;
    const char *default_text; /* a size takes "auto" only if that is its default */
    int level;                /* 1 to 3 are for users, and 4 to 6 for tuners */
    tern_param_kind_t kind;
    void *value; /* its type follows from the kind */
    const char *help;
    size_t least, most;       /* of a size */
    const char *const *words; /* of a word */
    char *text;               /* the host's */
} tern_param_t;

/* Each array ends with an entry that has no name. */
void tern_params_register(const mca_base_component_t *component, tern_param_t *params);

/* Sets the values, or ends the job. The register hook must not call it: ompi_info runs that. */
void tern_params_read(const mca_base_component_t *component, const tern_param_t *params);

typedef struct tern_counter {
    const char *name;
    const char *help;
    tern_count_t *value;
    int64_t (*compute)(const void *argument); /* in place of a value */
    const void *argument;
    bool is_level; /* it also falls */
} tern_counter_t;

void tern_counters_register(const mca_base_component_t *component, const tern_counter_t *counters);

static inline size_t tern_unless_auto(size_t setting, size_t automatic)
{
    return setting == TERN_AUTO ? automatic : setting;
}

/* Returns the names between commas or spaces, for opal_argv_free, or null for none. */
char **tern_list_split(const char *text);

/* The text is for a message with which the job ends, and is never freed. */
static inline const char *tern_list_text(char **names)
{
    return names ? opal_argv_join(names, ',') : "";
}
