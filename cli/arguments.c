#include "cli/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* mpirun's options that take a value. They have to be known to tell where the program's own
 * arguments begin, which are none of tern-run's business. */
static const char takes_value[] =
    " am app bind-to c np n N cf cartofile cpu-list cpu-set cpus-per-proc cpus-per-rank debugger"
    " default-hostfile H host hnp hostfile launch-agent machinefile map-by max-restarts max-vm-size"
    " npernode npersocket ompi-server output-filename path personality ppr prefix preload-files"
    " rank-by report-events report-pid report-uri rf rankfile stdin timeout tune wd wdir x xml-file"
    " xterm ";

void tern_refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("tern-run: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

char *tern_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        tern_refuse("out of memory");
    va_end(arguments);
    return text;
}

static int values_of(const char *option)
{
    if (strcmp(option, "mca") == 0 || strcmp(option, "gmca") == 0)
        return 2;
    char *spaced = tern_format(" %s ", option);
    int count = strstr(takes_value, spaced) != NULL;
    free(spaced);
    return count;
}

static bool names(const char *text, size_t length, const char *parameter)
{
    const char *project = strcmp(parameter, "pml") == 0 ? "ompi_" : "opal_";
    if (strncmp(text, project, strlen(project)) == 0) {
        text += strlen(project);
        length -= strlen(project);
    }
    return length == strlen(parameter) && strncmp(text, parameter, length) == 0;
}

static void note_parameter(tern_arguments_t *arguments, const char *name, size_t length,
                           const char *value)
{
    if (names(name, length, "pml"))
        arguments->pml = value;
    else if (names(name, length, "btl"))
        arguments->btl = value;
}

/* `values` are the option's, where they stand in `rest`. */
static void note_option(tern_arguments_t *arguments, const char *option, char **values, int count)
{
    static const char prefix[] = "OMPI_MCA_";
    if (count == 2) {
        note_parameter(arguments, values[0], strlen(values[0]), values[1]);
        if (names(values[0], strlen(values[0]), "mca_base_component_path"))
            arguments->component_path = &values[1];
    } else if (strcmp(option, "x") == 0 && strncmp(values[0], prefix, strlen(prefix)) == 0) {
        const char *name = values[0] + strlen(prefix), *equals = strchr(name, '=');
        if (equals)
            note_parameter(arguments, name, (size_t)(equals - name), equals + 1);
    }
}

/* Returns how many words it has used: none if the option is not one of tern-run's. */
static int take_own_option(tern_arguments_t *arguments, const char *option, const char *next)
{
    static const char joined[] = "transports=";
    if (strcmp(option, "help") == 0 || strcmp(option, "h") == 0) {
        arguments->wants_help = true;
    } else if (strcmp(option, "version") == 0 || strcmp(option, "V") == 0) {
        arguments->wants_version = true;
    } else if (strncmp(option, joined, strlen(joined)) == 0) {
        arguments->transports = option + strlen(joined);
    } else if (strcmp(option, "transports") == 0) {
        if (!next || next[0] == '-')
            tern_refuse("--transports needs a list, as in --transports self,shm");
        arguments->transports = next;
        return 2;
    } else {
        return 0;
    }
    return 1;
}

tern_arguments_t tern_arguments_parse(int count, char **words)
{
    /* The words move down within their own array, which keeps its closing null. */
    tern_arguments_t arguments = {.rest = words, .rest_count = 1};
    bool in_program = false;
    for (int at = 1; at < count;) {
        const char *word = words[at];
        in_program =
            strcmp(word, ":") != 0 && (in_program || word[0] != '-' || !strcmp(word, "--"));
        const char *option = in_program || word[0] != '-' ? NULL : word + 1 + (word[1] == '-');
        int used = option ? take_own_option(&arguments, option, words[at + 1]) : 0;
        if (used) {
            at += used;
            continue;
        }
        int values = option ? values_of(option) : 0;
        if (values >= count - at)
            values = 0; /* for mpirun to complain about */
        char **moved =
            memmove(&words[arguments.rest_count], &words[at], (values + 1) * sizeof *words);
        if (values)
            note_option(&arguments, option, moved + 1, values);
        arguments.rest_count += values + 1;
        at += values + 1;
    }
    words[arguments.rest_count] = NULL;
    return arguments;
}
