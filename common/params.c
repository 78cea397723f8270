/* Registers parameters and counters with the host, and parses the parameters' values. */
#include "common/params.h"

#include <stdio.h>

#include "common/help.h"
#include "util/memory.h"
#include "util/parse.h"

void tern_params_register(const mca_base_component_t *component, tern_param_t *params)
{
    for (tern_param_t *param = params; param->name; param++) {
        param->text = (char *)param->default_text;
        mca_base_component_var_register(
            component, param->name, param->help, MCA_BASE_VAR_TYPE_STRING, NULL, 0, 0,
            OPAL_INFO_LVL_1 + param->level - 1, MCA_BASE_VAR_SCOPE_READONLY, &param->text);
    }
}

static bool takes_auto(const tern_param_t *param)
{
    return strcmp(param->default_text, "auto") == 0;
}

char **tern_list_split(const char *text)
{
    static const char separators[] = ", \t\r\n";
    char **names = NULL, *copy = tern_allocated(strdup(text), strlen(text)), *rest;
    for (char *name = strtok_r(copy, separators, &rest); name;
         name = strtok_r(NULL, separators, &rest))
        opal_argv_append_nosize(&names, name);
    free(copy);
    return names;
}

static bool parse(const tern_param_t *param, const char *text)
{
    if (param->kind == TERN_PARAM_LIST) {
        *(char ***)param->value = tern_list_split(text);
        return true;
    }
    if (param->kind == TERN_PARAM_TEXT) {
        *(const char **)param->value = *text ? text : NULL;
        return true;
    }
    if (param->kind == TERN_PARAM_TIME)
        return tern_parse_time(text, param->value);
    if (param->kind == TERN_PARAM_SWITCH)
        return tern_parse_switch(text, param->value);
    if (param->kind == TERN_PARAM_WORD)
        return tern_parse_word(text, param->words, param->value);
    size_t *size = param->value;
    if (takes_auto(param) && tern_parse_word(text, (const char *[]){"auto", NULL}, size)) {
        *size = TERN_AUTO;
        return true;
    }
    return tern_parse_size(text, size) && *size >= param->least && *size <= param->most;
}

static void describe(const tern_param_t *param, char *text, size_t size)
{
    if (param->kind == TERN_PARAM_SWITCH) {
        snprintf(text, size, "true or false");
    } else if (param->kind == TERN_PARAM_TIME) {
        snprintf(text, size, "a time such as 10, 2.5s, 500ms or 5min, of at most 1000h");
    } else if (param->kind == TERN_PARAM_WORD) {
        char *words = opal_argv_join((char **)param->words, ' ');
        snprintf(text, size, "one of: %s", words);
        free(words);
    } else {
        snprintf(text, size, "%sa whole number from %zu to %zu (k, m and g are powers of 1024)",
                 takes_auto(param) ? "auto, or " : "", param->least, param->most);
    }
}

/* The host leaves the carriage return of a file's line in the value, and so does not see that
 * "NAME =" is empty there. */
static const char *text_of(const tern_param_t *param)
{
    const char *text = param->text && *param->text ? tern_parse_trim(param->text) : "";
    return *text ? text : param->default_text;
}

void tern_params_read(const mca_base_component_t *component, const tern_param_t *params)
{
    for (const tern_param_t *param = params; param->name; param++) {
        const char *text = text_of(param);
        if (parse(param, text))
            continue;
        char expected[256];
        describe(param, expected, sizeof expected);
        tern_fatal("bad-parameter", component->mca_type_name, component->mca_component_name,
                   param->name, text, expected, param->default_text);
    }
}

static int read_counter(const mca_base_pvar_t *pvar, void *value, void *object)
{
    (void)object;
    const tern_counter_t *counter = pvar->ctx;
    *(unsigned long long *)value =
        counter->compute ? counter->compute(counter->argument) : tern_count_get(counter->value);
    return OPAL_SUCCESS;
}

void tern_counters_register(const mca_base_component_t *component, const tern_counter_t *counters)
{
    for (const tern_counter_t *counter = counters; counter->name; counter++)
        mca_base_component_pvar_register(
            component, counter->name, counter->help, OPAL_INFO_LVL_5,
            counter->is_level ? MCA_BASE_PVAR_CLASS_LEVEL : MCA_BASE_PVAR_CLASS_COUNTER,
            MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
            MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_counter, NULL, NULL,
            (void *)counter);
}
