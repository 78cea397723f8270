/* Collects MCA parameters from the environment and from parameter files. */
#include "cli/sources.h"

#include <pwd.h>
#include <unistd.h>

#include "cli/open_mpi.h"
#include "cli/parameter_file.h"
#include "cli/text.h"

/* What says where the files are cannot itself come from one. It is null if unset or empty. */
static const char *location(const tern_setting_t *given, const char *name)
{
    const tern_setting_t *setting = tern_setting_of(given, name);
    return setting && *setting->value ? setting->value : NULL;
}

static char *from_home(const char *path)
{
    if (strncmp(path, "~/", 2) != 0)
        return tern_format("%s", path);
    const struct passwd *user = getenv("HOME") ? NULL : getpwuid(getuid());
    const char *home = user ? user->pw_dir : getenv("HOME");
    return tern_format("%s%s", home ? home : "", path + 1);
}

/* Open MPI searches for a file of --tune or --am, and among its own files first. */
static char *search_for(const tern_setting_t *given, const char *name)
{
    const char *forced = location(given, "mca_base_param_file_path_force");
    const char *chosen = location(given, "mca_base_param_file_path");
    if (strchr(name, '/'))
        return forced && *name != '/' ? tern_format("%s/%s", forced, name)
                                      : tern_format("%s", name);
    TERN_SCOPED char *own = tern_open_mpi_data_file("amca-param-sets");
    TERN_SCOPED char *directories =
        tern_format("%s:%s%s", forced ? forced : "", chosen ? chosen : own, chosen ? "" : ":.");
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        char *path = strcmp(directory, ".") ? tern_format("%s/%s", directory, name)
                                            : tern_format("%s", name);
        if (*directory && access(path, R_OK) == 0)
            return path;
        free(path);
    }
    return tern_format("%s", name);
}

/* The first file of a list counts most, and so is noted last. */
static void note_list_of_files(tern_setting_t **settings, const tern_setting_t *given,
                               const tern_setting_t *list, bool is_for_tuning)
{
    bool is_jobs = is_for_tuning && list->strength == TERN_FORCED;
    bool is_exported = is_jobs && tern_is_open_mpi_5();
    TERN_SCOPED char *names = tern_format(",%s", list->value);
    for (char *at = names + strlen(names); at-- > names;) {
        if (*at != ',' && *at != ':')
            continue;
        TERN_SCOPED char *name = from_home(at + 1);
        TERN_SCOPED char *path = is_for_tuning && !is_exported ? search_for(given, name) : NULL;
        tern_note_parameter_file(settings, path ? path : name,
                                 is_jobs ? TERN_JOB_FILE : TERN_USER_FILE, is_exported);
        *at = '\0';
    }
}

/* Each program of a job may have a list of its own. Returns whether there is any. */
static bool note_files_of(tern_setting_t **settings, const tern_setting_t *given, const char *name,
                          bool is_for_tuning)
{
    const tern_setting_t *first = tern_setting_of(given, name);
    for (const tern_setting_t *each = tern_next_setting(given, name); each;
         each = tern_next_setting(each->next, name))
        if (each->strength == first->strength)
            note_list_of_files(settings, given, each, is_for_tuning);
    return first;
}

static void note_own_file(tern_setting_t **settings, char *path, tern_strength_t strength)
{
    tern_note_parameter_file(settings, path, strength, false);
    free(path);
}

static void note_files(tern_setting_t **settings)
{
    const tern_setting_t *given = *settings;
    if (!note_files_of(settings, given, "mca_base_param_files", false)) {
        note_own_file(settings, tern_open_mpi_site_file("openmpi-mca-params.conf"), TERN_SITE_FILE);
        note_own_file(settings, from_home("~/.openmpi/mca-params.conf"), TERN_USER_FILE);
    }
    note_files_of(settings, given, TERN_AM_FILES, true);
    note_files_of(settings, given, TERN_TUNE_FILES, true);
    note_own_file(settings, tern_open_mpi_site_file("openmpi-mca-params-override.conf"),
                  TERN_OVERRIDE);
}

static void note_exports(tern_setting_t **settings, const tern_setting_t *list,
                         const char *delimiter)
{
    TERN_SCOPED char *origin = strstr(list->name, TERN_EXPORTS_OF_FILES)
                                   ? tern_format("-x in %s", list->origin)
                                   : tern_format("%s in %s", list->name, list->origin);
    /* Spaces that were trimmed from the list were the last entry's. */
    TERN_SCOPED char *entries = tern_format("%s%s", list->value, list->was_padded ? " " : "");
    for (char *rest = entries; rest;) {
        const char *entry = strsep(&rest, delimiter);
        /* For a bare name, mpirun takes the value for an assignment if it looks like one. */
        const char *assignment = strchr(entry, '=') ? entry : getenv(entry);
        if (assignment)
            tern_note_variable(settings, assignment, origin, TERN_FORCED);
    }
}

static void note_lists_of_exports(tern_setting_t **settings, const char *name,
                                  const char *delimiter)
{
    for (const tern_setting_t *each = tern_next_setting(*settings, name); each;
         each = tern_next_setting(each->next, name))
        note_exports(settings, each, delimiter);
}

void tern_gather_settings(tern_setting_t **settings)
{
    for (char **entry = environ; *entry; entry++)
        if (!strstr(*entry, "=" TERN_FAILURE_MARK))
            tern_note_variable(settings, *entry, "the environment", TERN_ENVIRONMENT);
    note_files(settings);
    note_lists_of_exports(settings, TERN_EXPORTS_OF_FILES, ";");
    /* mpirun 5.0 knows no other delimiter. A blank one has been trimmed away. */
    const tern_setting_t *chosen = tern_setting_of(*settings, "mca_base_env_list_delimiter");
    const char *delimiter = ";";
    if (chosen && !tern_is_open_mpi_5() && (*chosen->value || chosen->was_padded))
        delimiter = *chosen->value ? chosen->value : " \t\n";
    note_lists_of_exports(settings, "mca_base_env_list", delimiter);
}
