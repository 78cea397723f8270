#include "cli/environment.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/parameters.h"
#include "cli/text.h"
#include "cli/transports.h"
#include "common/selection.h"

char *tern_find_components(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *folder = tern_format("%s/" TERN_COMPONENTS_FROM_BIN, self ? dirname(self) : ".");
    char *components = realpath(folder, NULL);
    char *pml = tern_format("%s/mca_pml_tern.so", folder);
    if (!components || access(pml, R_OK) != 0)
        tern_refuse("cannot read %s: %s. Run \"make install\", and use the %s that it installs.",
                    pml, strerror(errno), tern_program_name);
    if (strchr(components, ':'))
        tern_refuse("Open MPI cannot load components from %s, because it takes the colon for a "
                    "separator. Move tern to a folder without one.",
                    components);
    free(self);
    free(folder);
    free(pml);
    return components;
}

/* The long name would outrank the short one. */
static void set_parameter(tern_setter_t set, const char *project, const char *name,
                          const char *value)
{
    char *long_name = tern_format("OMPI_MCA_%s_%s", project, name);
    char *short_name = tern_format("OMPI_MCA_%s", name);
    if (getenv(long_name))
        set(long_name, NULL);
    set(short_name, value);
    free(long_name);
    free(short_name);
}

static char *user_setting(const tern_arguments_t *arguments, const char *name)
{
    char *value = tern_parameter_in_environment(name);
    if (!value)
        value = tern_parameter_in_files(arguments->job_files, name);
    return value ? value : tern_parameter_in_user_files(arguments->parameter_files, name);
}

/* Returns the length of `folder` with its colon if the path begins with it, and otherwise zero. */
static int leading(const char *path, const char *folder)
{
    size_t length = strcspn(path, ":");
    bool leads = length == strlen(folder) && strncmp(path, folder, length) == 0;
    return leads ? (int)length + (path[length] == ':') : 0;
}

/* Open MPI stops at the first folder that does not exist. With its own folder ahead, it gets far
 * enough on a node without tern to say what is missing there. */
static void set_component_path(const tern_arguments_t *arguments, const char *components,
                               tern_setter_t set)
{
    /* On Open MPI 5.0 the short name leaks into PMIx, so only the long one is used. */
    static char variable[] = "OMPI_MCA_opal_mca_base_component_path";
    char *setting = user_setting(arguments, "mca_base_component_path");
    const char *before = arguments->component_path ? arguments->component_path[1] : setting;
    if (!before || !*before)
        before = "SYSTEM_DEFAULT:USER_DEFAULT";
    int system = leading(before, "SYSTEM_DEFAULT");
    const char *rest = before + system + leading(before + system, components);
    char *path = tern_format("%s%s%s%s", system ? "SYSTEM_DEFAULT:" : "", components,
                             *rest ? ":" : "", rest);
    set(variable, path);
    if (arguments->component_path) {
        arguments->component_path[0] = variable + strlen("OMPI_MCA_");
        arguments->component_path[1] = getenv(variable);
    }
    free(path);
    free(setting);
}

/* Only the first name of a list competes. */
static bool selects_tern(const char *pml)
{
    return pml && strncmp(pml, "tern", 4) == 0 && (pml[4] == '\0' || pml[4] == ',');
}

/* What is given with a job must hold. A standing setting may be meant for jobs without tern. */
static void set_pml(const tern_arguments_t *arguments, tern_setter_t set)
{
    char *in_file = tern_parameter_in_files(arguments->job_files, "pml");
    char *standing = user_setting(arguments, "pml");
    const char *given = arguments->pml ? arguments->pml : in_file;
    if (given && !selects_tern(given))
        tern_refuse("%s sets pml to \"%s\", so the job would not run on tern. Take that setting "
                    "out, or use plain mpirun.",
                    arguments->pml ? "the command line" : arguments->job_files, given);
    set_parameter(set, "ompi", "pml", given ? given : selects_tern(standing) ? standing : "tern");
    free(in_file);
    free(standing);
}

static void set_btl(const tern_arguments_t *arguments, const char *components, tern_setter_t set)
{
    char *in_file = tern_parameter_in_files(arguments->job_files, "btl");
    char *standing = user_setting(arguments, "btl");
    const char *chosen = arguments->btl ? arguments->btl : in_file;
    if (chosen && arguments->transports)
        tern_refuse("--transports and the setting of btl to \"%s\" both choose the transports. "
                    "Take one of them out.",
                    chosen);
    const char *earlier_default = getenv(TERN_DEFAULT_BTL_VARIABLE);
    if (!chosen && !arguments->transports && standing && strstr(standing, "tern_") &&
        !(earlier_default && strcmp(standing, earlier_default) == 0))
        chosen = standing;
    char *list = tern_btl_list(arguments->transports, components);
    set_parameter(set, "opal", "btl", chosen ? chosen : list);
    if (!chosen && !arguments->transports)
        set(TERN_DEFAULT_BTL_VARIABLE, list);
    else if (earlier_default)
        set(TERN_DEFAULT_BTL_VARIABLE, NULL);
    free(list);
    free(in_file);
    free(standing);
}

void tern_select(const tern_arguments_t *arguments, const char *components, tern_setter_t set)
{
    set_component_path(arguments, components, set);
    set_pml(arguments, set);
    set_btl(arguments, components, set);
    /* Debian also excludes pt2pt, without which there are no one-sided calls over tcp. */
    char *osc = user_setting(arguments, "osc");
    if (!osc)
        set("OMPI_MCA_osc", "^ucx");
    free(osc);
}

/* Open MPI sends its complaint about a missing component through another thread, and on a busy node
 * often aborts first. The PML takes the delay back wherever it loads. */
void tern_protect_last_words(const tern_arguments_t *arguments, tern_setter_t set)
{
    char *setting = user_setting(arguments, "abort_delay");
    char *synonym = user_setting(arguments, "mpi_abort_delay");
    bool is_users = setting || synonym;
    for (int i = 1; i < arguments->rest_count; i++)
        is_users |= strstr(arguments->rest[i], "_abort_delay") != NULL;
    if (!is_users) {
        char *seconds = tern_format("%d", TERN_OWN_ABORT_DELAY);
        set("OMPI_MCA_opal_abort_delay", seconds);
        set(TERN_OWN_ABORT_DELAY_VARIABLE, "yes");
        free(seconds);
    }
    free(setting);
    free(synonym);
}
