/* Reads tern-run's command line, and the files that stand in for parts of it. */
#include "cli/arguments.h"

#include <libgen.h>

#include "cli/files.h"
#include "cli/open_mpi.h"

enum { DEEPEST_APP_FILE = 8 };

/* These options of mpirun's take a value. They have to be known to tell where the program's own
 * arguments begin, which are none of tern-run's business. */
static const char takes_value[] =
    " add-host add-hostfile am amca app arch bind-to c np n N cf cartofile cpu-list cpu-set"
    " cpus-per-proc cpus-per-rank debugger default-hostfile display display-topo dvm exec-agent"
    " file forward-signals H host hnp hostfile initial-errhandler launch-agent machinefile map-by"
    " max-restarts max-vm-size memory-alloc-kinds npernode npersocket ompi-server output"
    " output-directory output-filename path personality ppr prefix preload-files pset rank-by"
    " report-events report-pid report-uri rf rankfile runtime-options spawn-timeout sstore-load"
    " stdin stream-buffering timeout tmpdir tune wd wdir with-ft x xml-file xterm"
    /* These are new in 6.0. */
    " app-pmix-prefix bindto gpu-support mapby rankby rtos set-env unset-env ";

/* These set Open MPI's parameters, and the others those of its launcher. */
static const char sets_parameter[] = " mca gmca omca gomca ";
static const char sets_other_parameter[] = " prtemca pmixmca gpmixmca ";
static const char extends_variable[] = " append-env prepend-env ";

static int values_of(const char *option)
{
    if (tern_is_among(sets_parameter, option) || tern_is_among(sets_other_parameter, option) ||
        tern_is_among(extends_variable, option))
        return 2;
    return tern_is_among(takes_value, option);
}

static bool is_option(const char *word)
{
    return word[0] == '-' && strcmp(word, "--") != 0;
}

static const char *without_dashes(const char *word)
{
    return word + 1 + (word[1] == '-');
}

/* Returns the full name, to be freed. mpirun 4.1 lets letters share a dash, as in -qx, and mpirun
 * 5.0 takes the beginning of a name for all of it. */
static char *option_of(const char *word)
{
    const char *given = without_dashes(word);
    char *name = tern_format("%.*s", (int)strcspn(given, "="), given);
    if (values_of(name) || strlen(name) < 2 || tern_is_among(" debug xml ", name))
        return name;
    const char *full = NULL;
    if (tern_is_open_mpi_5()) {
        const char *const lists[] = {takes_value, sets_parameter, sets_other_parameter,
                                     extends_variable};
        TERN_SCOPED char *beginning = tern_format(" %s", name);
        for (size_t i = 0; !full && i < sizeof lists / sizeof *lists; i++)
            full = strstr(lists[i], beginning);
        full = full ? full + 1 : NULL;
    } else if (strspn(name, "dqsv") == strlen(name) - 1) {
        full = name + strlen(name) - 1;
    }
    if (!full)
        return name;
    char *expanded = tern_format("%.*s", (int)strcspn(full, " "), full);
    free(name);
    return expanded;
}

/* Counts the words that belong together: an option and its values, or a program and its own. */
static int span_of(char **words)
{
    int span = 1;
    if (is_option(*words)) {
        TERN_SCOPED char *option = option_of(*words);
        for (int most = 1 + values_of(option) - !!strchr(*words, '='); span < most && words[span];)
            span++;
    } else if (strcmp(*words, ":") != 0) {
        while (words[span] && strcmp(words[span], ":") != 0)
            span++;
    }
    return span;
}

static void note_program(tern_arguments_t *arguments, const char *program)
{
    for (int i = 0; i < arguments->program_count; i++)
        if (strcmp(arguments->programs[i], program) == 0)
            return;
    if (arguments->program_count < TERN_MOST_PROGRAMS)
        arguments->programs[arguments->program_count++] = tern_format("%s", program);
}

/* Words come from a place. The command line has the depth zero, and its words can be changed. */
typedef struct place {
    const char *origin;
    int depth;
} place_t;

static void note_words(tern_arguments_t *arguments, char **words, place_t place);

/* Each line is a command line, split at spaces without regard to quotes. Returns the name under
 * which mpirun is to read the file. */
static char *note_app_file(tern_arguments_t *arguments, const char *path, place_t place)
{
    if (place.depth == DEEPEST_APP_FILE)
        tern_refuse("%s leads back to itself through --app. Take that option out of it.", path);
    TERN_SCOPED char *text = tern_read_stream(fopen(path, "re"));
    char *for_mpirun = tern_name_for_mpirun(path, place.depth == 0 ? text : NULL);
    TERN_SCOPED char **words = tern_allocate((text ? strlen(text) + 1 : 1) * sizeof *words);
    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n");
        if (!tern_is_open_mpi_5()) {
            line[strcspn(line, "#")] = '\0';
            char *comment = strstr(line, "//");
            if (comment)
                *comment = '\0';
        }
        char **word = words, *later;
        for (*word = strtok_r(line, " \r", &later); *word;)
            *++word = strtok_r(NULL, " \r", &later);
        note_words(arguments, words, (place_t){path, place.depth + 1});
    }
    return for_mpirun;
}

/* mpirun 5.0 reads tune files itself, and stops at an empty line that has a carriage return.
 * Returns the list that it is to get. */
static char *note_tune_files(tern_arguments_t *arguments, const char *parameter, const char *files,
                             place_t place)
{
    TERN_SCOPED char *copy = tern_format("%s", files);
    char *list = NULL;
    for (char *rest = copy; rest;) {
        const char *path = strsep(&rest, ",");
        TERN_SCOPED char *text = tern_read_stream(fopen(path, "re")),
                         *name = tern_name_for_mpirun(path, text);
        tern_note_setting(&arguments->settings, parameter, tern_is_regular_file(path) ? path : name,
                          place.origin, TERN_FORCED);
        char *longer = tern_format("%s%s%s", list ? list : "", list ? "," : "", name);
        free(list);
        list = longer;
    }
    return list;
}

/* Returns what mpirun is to get in place of the value, or null for the same. */
static char *note_value(tern_arguments_t *arguments, const char *option, const char *value,
                        place_t place)
{
    if (strcmp(option, "app") == 0)
        return note_app_file(arguments, value, place);
    if (tern_is_among(" x set-env ", option))
        tern_note_variable(&arguments->settings, value, place.origin, TERN_FORCED);
    if (!tern_is_among(" tune am amca ", option))
        return NULL;
    const char *parameter = strcmp(option, "tune") == 0 ? TERN_TUNE_FILES : TERN_AM_FILES;
    if (tern_is_open_mpi_5() && place.depth == 0)
        return note_tune_files(arguments, parameter, value, place);
    tern_note_setting(&arguments->settings, parameter, value, place.origin, TERN_FORCED);
    return NULL;
}

/* An option that lacks a value is left for mpirun to complain about. */
static void note_option(tern_arguments_t *arguments, char **words, int span, place_t place)
{
    TERN_SCOPED char *option = option_of(*words);
    const char *equals = strchr(*words, '=');
    if (tern_is_among(sets_parameter, option) && span == 3) {
        tern_note_setting(&arguments->settings, words[1], words[2], place.origin, TERN_FORCED);
        arguments->settings->words = place.depth == 0 ? words + 1 : NULL;
    } else if (values_of(option) == 1 && (equals || span == 2)) {
        TERN_SCOPED char *value =
            note_value(arguments, option, equals ? equals + 1 : words[1], place);
        if (value && place.depth == 0)
            words[span - 1] =
                equals ? tern_format("--%s=%s", option, value) : tern_format("%s", value);
    }
}

/* tern lies in the same place on every node, but their PATH need not lead there. Returns the name
 * itself unless it is that of one of tern's programs. */
static char *with_own_directory(char *name)
{
    if (strcmp(name, "tern-check") != 0 && strcmp(name, "tern-info") != 0)
        return name;
    TERN_SCOPED char *self = realpath("/proc/self/exe", NULL);
    return self ? tern_format("%s/%s", dirname(self), name) : name;
}

static void note_words(tern_arguments_t *arguments, char **words, place_t place)
{
    for (int span; *words; words += span) {
        span = span_of(words);
        int dashes = strcmp(*words, "--") == 0;
        if (is_option(*words)) {
            note_option(arguments, words, span, place);
        } else if (strcmp(*words, ":") != 0 && span > dashes) {
            if (place.depth == 0)
                words[dashes] = with_own_directory(words[dashes]);
            note_program(arguments, words[dashes]);
        }
    }
}

/* Returns how many words it has used: none if the option is not one of tern-run's. */
static int take_own_option(tern_arguments_t *arguments, char **words)
{
    bool is_help = tern_is_among(" help h ", without_dashes(*words)),
         is_version = tern_is_among(" version V ", without_dashes(*words));
    arguments->wants_help |= is_help;
    arguments->wants_version |= is_version;
    return is_help || is_version ? 1 : tern_take_job_option(&arguments->job, words);
}

tern_arguments_t tern_arguments_parse(int count, char **words)
{
    /* The words move down within their own array, which keeps its closing null. */
    tern_arguments_t arguments = {.rest = words, .rest_count = 1};
    for (int at = 1; at < count;) {
        int used = is_option(words[at]) ? take_own_option(&arguments, &words[at]) : 0;
        if (!used) {
            used = span_of(&words[at]);
            memmove(&words[arguments.rest_count], &words[at], used * sizeof *words);
            arguments.rest_count += used;
        }
        at += used;
    }
    words[arguments.rest_count] = NULL;
    note_words(&arguments, words + 1, (place_t){"the command line", 0});
    return arguments;
}
