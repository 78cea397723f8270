/* MCA parameters and performance variables.
 *
 * Parameters are registered as strings and parsed here, because the host reads "lots" as 0 and
 * "64 k" as 64. */
#pragma once

#include "common/threads.h"

/* The value of a size that is set to "auto". */
#define TERN_AUTO SIZE_MAX

typedef enum {
    TERN_PARAM_SIZE,
    TERN_PARAM_SWITCH,
    TERN_PARAM_WORD,
    TERN_PARAM_LIST,
    TERN_PARAM_TIME, /* the value is in milliseconds */
    TERN_PARAM_TEXT
} tern_param_kind_t;

typedef struct tern_param {
    const char *name;
    const char *default_text; /* a size takes "auto" only if that is its default */
    const char *help;
    size_t *value;
    tern_param_kind_t kind;
    mca_base_var_info_lvl_t level;
    size_t least, most;       /* of a size */
    char ***list;             /* in place of a value: the names between commas, or null for none */
    const char **string;      /* in place of a value: the text, or null if it is empty */
    const char *const *words; /* the value is a position among these */
    char *text;               /* the host's */
} tern_param_t;

/* Each array ends with an entry that has no name. */
void tern_params_register(const mca_base_component_t *component, tern_param_t *params);

/* Sets the values, or ends the job. Not for the register hook, which ompi_info runs too. */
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
