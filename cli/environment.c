/* Works out which variables select tern, given the user's own settings. */
#include "cli/environment.h"

#include <errno.h>
#include <libgen.h>
#include <unistd.h>

#include "cli/open_mpi.h"
#include "cli/text.h"
#include "cli/transports.h"
#include "util/selection.h"

char *tern_find_components(void)
{
    TERN_SCOPED char *self = realpath("/proc/self/exe", NULL);
    TERN_SCOPED char *directory =
        tern_format("%s/" TERN_COMPONENTS_FROM_BIN, self ? dirname(self) : ".");
    char *components = realpath(directory, NULL);
    TERN_SCOPED char *pml = tern_format("%s/mca_pml_tern.so", directory);
    if (!components || access(pml, R_OK) != 0)
        tern_refuse("cannot read %s: %s. Run \"make install\", and use the %s that it installs.",
                    pml, strerror(errno), tern_program_name);
    if (strchr(components, ':'))
        tern_refuse("Open MPI cannot load components from %s, because it takes the colon for a "
                    "separator. Move tern to a directory without one.",
                    components);
    return components;
}

/* Tells whether mpirun would hand the ranks something that outranks the short name, or replaces its
 * value with one that they cannot read. Open MPI 5.0 exports what it finds in parameter files. */
static bool needs_long_name(const tern_setting_t *settings, const char *name)
{
    for (const tern_setting_t *each = tern_next_setting(settings, name); each;
         each = tern_next_setting(each->next, name)) {
        if (each->strength >= TERN_JOB_FILE && each->was_padded)
            return true;
        if (tern_is_open_mpi_5() && each->strength < TERN_ENVIRONMENT && tern_has_long_name(each))
            return true;
    }
    return false;
}

/* The long name outranks the short one. It is left unset where it can be, so that a later --mca or
 * a rank's wrapper still has its say. */
static void set_parameter(const tern_setting_t *settings, tern_setter_t set, const char *name,
                          const char *value, bool as_long_name)
{
    /* Each rank would complain of a variable that the override file overrules, and the mpirun
     * of 4.1 can crash on that. */
    const tern_setting_t *first = tern_setting_of(settings, name);
    if (first && first->strength == TERN_OVERRIDE)
        return;
    TERN_SCOPED char *long_name = tern_format("OMPI_MCA_%s%s", tern_project_of(name), name);
    TERN_SCOPED char *short_name = tern_format("OMPI_MCA_%s", name);
    if (as_long_name || getenv(long_name))
        set(long_name, as_long_name ? value : NULL);
    set(short_name, value);
}

/* Returns null unless the setting that counts has at least this strength. */
static const char *value_from(const tern_setting_t *setting, tern_strength_t least)
{
    return setting && setting->strength >= least ? setting->value : NULL;
}

/* Returns the length of `directory` with its colon if the path begins with it, and otherwise zero.
 */
static int leading(const char *path, const char *directory)
{
    size_t length = strcspn(path, ":");
    bool leads = length == strlen(directory) && strncmp(path, directory, length) == 0;
    return leads ? (int)length + (path[length] == ':') : 0;
}

/* Open MPI stops at the first directory that does not exist. With its own directory ahead, it gets
 * far enough on a node without tern to say what is missing there. */
static char *path_with(const char *components, const char *before)
{
    if (!before || !*before)
        before = "SYSTEM_DEFAULT:USER_DEFAULT";
    int system = leading(before, "SYSTEM_DEFAULT");
    const char *rest = before + system + leading(before + system, components);
    return tern_format("%s%s%s%s", system ? "SYSTEM_DEFAULT:" : "", components, *rest ? ":" : "",
                       rest);
}

static void check_component_path(const tern_setting_t *setting, const char *components)
{
    TERN_SCOPED char *path = tern_format(":%s:", setting->value),
                     *directory = tern_format(":%s:", components);
    if (!strstr(path, directory))
        tern_refuse("%s sets %s to \"%s\", so Open MPI would not find tern. Add %s to that path, "
                    "or take the setting out.",
                    setting->origin, setting->name, setting->value, components);
}

/* On Open MPI 5.0 the short name leaks into PMIx, so only the long one is used. */
static void set_component_path(const tern_setting_t *settings, const char *components,
                               tern_setter_t set)
{
    static const char name[] = "mca_base_component_path";
    static char variable[] = "OMPI_MCA_opal_mca_base_component_path";
    TERN_SCOPED char *path =
        path_with(components, value_from(tern_setting_of(settings, name), TERN_SITE_FILE));
    set(variable, path);
    bool has_synonym = false;
    for (const tern_setting_t *each = tern_next_setting(settings, name); each;
         each = tern_next_setting(each->next, name)) {
        if (each->words) {
            each->words[0] = variable + strlen("OMPI_MCA_");
            each->words[1] = path_with(components, each->value);
            continue;
        }
        has_synonym |= !strstr(each->name, name);
        if (each->strength == TERN_OVERRIDE ||
            (each->strength == TERN_FORCED && tern_has_long_name(each)))
            check_component_path(each, components);
    }
    /* The deprecated name is read last, so that even in a file it outranks the present one. */
    if (has_synonym)
        set("OMPI_MCA_opal_mca_component_path", path);
}

/* Only the first name of a list competes. */
static bool selects_tern(const char *pml)
{
    return pml && strncmp(pml, "tern", 4) == 0 && (pml[4] == '\0' || pml[4] == ',');
}

/* What is given with a job must hold. A standing setting may be meant for jobs without tern. */
static void set_pml(const tern_setting_t *settings, tern_setter_t set)
{
    const tern_setting_t *first = tern_setting_of(settings, "pml");
    for (const tern_setting_t *each = tern_next_setting(settings, "pml"); each;
         each = tern_next_setting(each->next, "pml")) {
        bool must_hold = each->strength >= (each == first ? TERN_JOB_FILE : TERN_FORCED);
        if (must_hold && !selects_tern(each->value))
            tern_refuse("%s sets pml to \"%s\", so the job would not run on tern. Take that "
                        "setting out, or use plain mpirun.",
                        each->origin, each->value);
    }
    /* mpirun 5.0 exports a long name from a tune file, and also looks for that file in a directory
     * of its launcher's that is not known here. */
    bool is_tuned = tern_is_open_mpi_5() && (tern_setting_of(settings, TERN_TUNE_FILES) ||
                                             tern_setting_of(settings, TERN_AM_FILES));
    const char *value = value_from(first, TERN_USER_FILE);
    set_parameter(settings, set, "pml", selects_tern(value) ? value : "tern",
                  is_tuned || needs_long_name(settings, "pml"));
}

static void set_btl(const tern_setting_t *settings, const char *transports, const char *components,
                    tern_setter_t set)
{
    const tern_setting_t *first = tern_setting_of(settings, "btl");
    const char *chosen = value_from(first, TERN_JOB_FILE);
    if (chosen && transports)
        tern_refuse("%s sets btl to \"%s\", so that it and --transports both choose the "
                    "transports. Take one of them out.",
                    first->origin, chosen);
    const char *standing = value_from(first, TERN_USER_FILE);
    const char *earlier_default = getenv(TERN_DEFAULT_BTL_VARIABLE);
    if (!chosen && !transports && standing && strstr(standing, "tern_") &&
        !(earlier_default && strcmp(standing, earlier_default) == 0))
        chosen = standing;
    TERN_SCOPED char *list = tern_btl_list(transports, components);
    set_parameter(settings, set, "btl", chosen ? chosen : list, needs_long_name(settings, "btl"));
    if (!chosen && !transports)
        set(TERN_DEFAULT_BTL_VARIABLE, list);
    else if (earlier_default)
        set(TERN_DEFAULT_BTL_VARIABLE, NULL);
}

/* osc/ucx would start UCX for windows that tern carries itself. The user's own value is repeated,
 * because Open MPI would take a carriage return for a part of the last name. */
static void set_osc(const tern_setting_t *settings, tern_setter_t set)
{
    const char *chosen = value_from(tern_setting_of(settings, "osc"), TERN_USER_FILE);
    set_parameter(settings, set, "osc", chosen ? chosen : "^ucx", needs_long_name(settings, "osc"));
}

void tern_select(const tern_setting_t *settings, const char *transports, const char *components,
                 tern_setter_t set)
{
    set_component_path(settings, components, set);
    set_pml(settings, set);
    set_btl(settings, transports, components, set);
    set_osc(settings, set);
}

static bool has_setting_like(const tern_setting_t *settings, const char *part_of_name)
{
    for (const tern_setting_t *each = settings; each; each = each->next)
        if (strstr(each->name, part_of_name))
            return true;
    return false;
}

/* Open MPI sends its complaint about a missing component through another thread, and on a busy node
 * often aborts first. The PML takes the delay back wherever it loads. */
void tern_protect_last_words(const tern_setting_t *settings, tern_setter_t set)
{
    if (has_setting_like(settings, "_abort_delay"))
        return;
    TERN_SCOPED char *seconds = tern_format("%d", TERN_OWN_ABORT_DELAY);
    set("OMPI_MCA_opal_abort_delay", seconds);
    set(TERN_OWN_ABORT_DELAY_VARIABLE, "yes");
}

/* PMIx closes an ended rank's socket while libevent still watches it, so epoll never hears of a
 * spawned rank that gets the same descriptor. Open MPI 4.1 uses poll for its own events, and is
 * held to that because it could not start on epoll now. Open MPI 5.0 needs epoll by default. */
void tern_protect_spawns(const tern_setting_t *settings, tern_setter_t set)
{
    if (tern_is_open_mpi_5() || has_setting_like(settings, "event_include"))
        return;
    set("EVENT_NOEPOLL", "1");
    set("OMPI_MCA_opal_opal_event_include", "poll");
}
