#include "cli/arguments.h"

#include <stdlib.h>
#include <string.h>

#include "cli/parameters.h"
#include "cli/text.h"

/* mpirun's options that take a value. They have to be known to tell where the program's own
 * arguments begin, which are none of tern-run's business. */
static const char takes_value[] =
    " add-host add-hostfile am app bind-to c np n N cf cartofile cpu-list cpu-set cpus-per-proc"
    " cpus-per-rank debugger default-hostfile display dvm exec-agent forward-signals H host hnp"
    " hostfile initial-errhandler launch-agent machinefile map-by max-restarts max-vm-size"
    " memory-alloc-kinds npernode npersocket ompi-server output output-directory output-filename"
    " path personality ppr prefix preload-files pset rank-by report-events report-pid report-uri rf"
    " rankfile runtime-options stdin stream-buffering timeout tmpdir tune wd wdir with-ft x "
    "xml-file"
    " xterm ";

/* These set Open MPI's parameters, and the others those of its launcher. */
static const char sets_parameter[] = " mca gmca omca gomca ";
static const char sets_other_parameter[] = " prtemca pmixmca gpmixmca ";

static bool is_among(const char *options, const char *option)
{
    char *spaced = tern_format(" %s ", option);
    bool found = strstr(options, spaced);
    free(spaced);
    return found;
}

static int values_of(const char *option)
{
    if (is_among(sets_parameter, option) || is_among(sets_other_parameter, option))
        return 2;
    return is_among(takes_value, option);
}

static void note_parameter(tern_arguments_t *arguments, const char *name, const char *value)
{
    if (tern_names_parameter(name, "pml"))
        arguments->pml = value;
    else if (tern_names_parameter(name, "btl"))
        arguments->btl = value;
    else if (tern_names_parameter(name, "mca_base_param_files"))
        arguments->parameter_files = value;
}

/* `values` are the option's, where they stand in `rest`. */
static void note_option(tern_arguments_t *arguments, const char *option, char **values)
{
    static const char prefix[] = "OMPI_MCA_";
    if (is_among(sets_parameter, option)) {
        note_parameter(arguments, values[0], values[1]);
        if (tern_names_parameter(values[0], "mca_base_component_path"))
            arguments->component_path = values;
    } else if (is_among(" tune am ", option)) {
        arguments->job_files = values[0];
    } else if (strcmp(option, "x") == 0 && strncmp(values[0], prefix, strlen(prefix)) == 0) {
        const char *start = values[0] + strlen(prefix), *equals = strchr(start, '=');
        char *name = tern_format("%.*s", (int)strcspn(start, "="), start);
        if (equals)
            note_parameter(arguments, name, equals + 1);
        free(name);
    }
}

/* Returns how many words it has used: none if the option is not one of tern-run's. */
static int take_own_option(tern_arguments_t *arguments, const char *option, const char *next)
{
    bool is_help = is_among(" help h ", option), is_version = is_among(" version V ", option);
    arguments->wants_help |= is_help;
    arguments->wants_version |= is_version;
    const struct {
        const char *name, *need;
        const char **value;
    } owns[] = {{"transports", "a list, as in --transports self,shm", &arguments->transports},
                {"stall", "a time, as in --stall 30", &arguments->stall},
                {"report", "a file, as in --report run.html", &arguments->report}};
    size_t length = strcspn(option, "=");
    for (size_t i = 0; i < sizeof owns / sizeof *owns; i++) {
        if (length != strlen(owns[i].name) || strncmp(option, owns[i].name, length) != 0)
            continue;
        if (!option[length] && (!next || next[0] == '-'))
            tern_refuse("--%s needs %s", owns[i].name, owns[i].need);
        *owns[i].value = option[length] ? option + length + 1 : next;
        return option[length] ? 1 : 2;
    }
    return is_help || is_version;
}

tern_arguments_t tern_arguments_parse(int count, char **words)
{
    /* The words move down within their own array, which keeps its closing null. */
    tern_arguments_t arguments = {.rest = words, .rest_count = 1};
    bool in_program = false, awaits_name = true;
    for (int at = 1; at < count;) {
        const char *word = words[at];
        in_program =
            strcmp(word, ":") != 0 && (in_program || word[0] != '-' || !strcmp(word, "--"));
        if (in_program && awaits_name && strcmp(word, "--") != 0) {
            if (arguments.program_count < TERN_MOST_PROGRAMS)
                arguments.programs[arguments.program_count++] = word;
            awaits_name = false;
        }
        awaits_name |= !in_program;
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
            note_option(&arguments, option, moved + 1);
        arguments.rest_count += values + 1;
        at += values + 1;
    }
    words[arguments.rest_count] = NULL;
    return arguments;
}
