/* tern-run: mpirun with tern selected. It becomes mpirun, so signals and the exit status are
 * mpirun's own. Its settings go into the environment, which mpirun forwards to every rank. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/transports.h"

static const char usage[] =
    "Usage: tern-run [--transports LIST] [MPIRUN-OPTION...] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs an MPI program with mpirun, on tern's point-to-point layer.\n"
    "\n"
    "  --transports LIST  the transports to use, with commas between them. self, shm, ofi\n"
    "                     and verbs are tern's; any other name, such as tcp, is a BTL of\n"
    "                     Open MPI's. self is always included. Default: all of tern's, then\n"
    "                     tcp; ofi and verbs only between nodes, on hardware that is there\n"
    "  --help             show this text\n"
    "  --version          show the versions of tern and of its Open MPI\n"
    "\n"
    "All other arguments go to mpirun. For example:\n"
    "\n"
    "  tern-run -np 4 ./app\n"
    "  tern-run --transports self,shm --mca pml_tern_eager_limit 4k -np 2 ./app\n";

/* Relative to this program, so that an installation can be moved. */
static char *find_components(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *folder = tern_format("%s/" TERN_COMPONENTS_FROM_BIN, self ? dirname(self) : ".");
    char *components = realpath(folder, NULL);
    char *pml = tern_format("%s/mca_pml_tern.so", folder);
    if (!components || access(pml, R_OK) != 0)
        tern_refuse("cannot read %s: %s. Run \"make install\", and use the tern-run that it "
                    "installs.",
                    pml, strerror(errno));
    if (strchr(components, ':'))
        tern_refuse("Open MPI cannot load components from %s, because it takes the colon for a "
                    "separator. Move tern to a folder without one.",
                    components);
    free(self);
    free(folder);
    free(pml);
    return components;
}

/* Takes `value` over. The long name would outrank the short one. */
static void set_parameter(const char *project, const char *name, char *value)
{
    char *long_name = tern_format("OMPI_MCA_%s_%s", project, name);
    char *short_name = tern_format("OMPI_MCA_%s", name);
    unsetenv(long_name);
    setenv(short_name, value, 1);
    free(long_name);
    free(short_name);
    free(value);
}

static void set_component_path(const tern_arguments_t *arguments, const char *components)
{
    /* On Open MPI 5.0 the short name leaks into PMIx, so only the long one is set. */
    static const char variable[] = "OMPI_MCA_opal_mca_base_component_path";
    const char *before = arguments->component_path ? *arguments->component_path : getenv(variable);
    if (!before)
        before = getenv("OMPI_MCA_mca_base_component_path");
    char *path = tern_format("%s:%s", components,
                             before && *before ? before : "SYSTEM_DEFAULT:USER_DEFAULT");
    setenv(variable, path, 1);
    if (arguments->component_path)
        *arguments->component_path = getenv(variable);
    free(path);
}

static bool user_has_set(const char *parameter)
{
    char *variable = tern_format("OMPI_MCA_%s", parameter);
    char *path = tern_format("%s/.openmpi/mca-params.conf", getenv("HOME") ? getenv("HOME") : "");
    bool found = getenv(variable);
    FILE *file = fopen(path, "r");
    char line[1024], name[64];
    while (file && !found && fgets(line, sizeof line, file))
        found = sscanf(line, " %63[^= \t]", name) == 1 && strcmp(name, parameter) == 0;
    if (file)
        fclose(file);
    free(variable);
    free(path);
    return found;
}

/* Only the first name of a list competes. */
static bool selects_tern(const char *pml)
{
    return strncmp(pml, "tern", 4) == 0 && (pml[4] == '\0' || pml[4] == ',');
}

static void select_tern(const tern_arguments_t *arguments, const char *components)
{
    if (arguments->pml && !selects_tern(arguments->pml))
        tern_refuse("the command line sets pml to \"%s\", so the job would not run on tern. Take "
                    "that setting out, or use plain mpirun.",
                    arguments->pml);
    if (arguments->btl && arguments->transports)
        tern_refuse("--transports and the setting of btl to \"%s\" both choose the transports. "
                    "Take one of them out.",
                    arguments->btl);
    const char *pml = getenv("OMPI_MCA_pml");
    set_parameter("ompi", "pml", tern_format("%s", pml && selects_tern(pml) ? pml : "tern"));
    set_parameter("opal", "btl", tern_btl_list(arguments->transports, components));
    /* The default list names the networks, but nobody has asked for them. */
    if (!arguments->transports && !arguments->btl) {
        if (!user_has_set("btl_tern_ofi_use"))
            setenv("OMPI_MCA_btl_tern_ofi_use", "hardware", 1);
        if (!user_has_set("btl_tern_verbs_use"))
            setenv("OMPI_MCA_btl_tern_verbs_use", "hardware", 1);
    }
    /* Debian also excludes pt2pt, without which there are no one-sided calls over tcp. */
    if (!user_has_set("osc"))
        setenv("OMPI_MCA_osc", "^ucx", 1);
}

int main(int count, char **words)
{
    tern_arguments_t arguments = tern_arguments_parse(count, words);
    if (arguments.wants_help || arguments.wants_version) {
        fputs(arguments.wants_help ? usage
                                   : "tern " PACKAGE_VERSION ", for Open MPI " TERN_MPI_VERSION
                                     "\n",
              stdout);
        return 0;
    }
    if (arguments.rest_count == 1)
        tern_refuse("no program to run. Try \"tern-run -np 2 ./app\", or \"tern-run --help\".");

    char *components = find_components();
    set_component_path(&arguments, components);
    select_tern(&arguments, components);
    free(components);

    char mpirun[] = TERN_MPIRUN;
    arguments.rest[0] = mpirun;
    execv(mpirun, arguments.rest);
    tern_refuse("cannot run %s: %s. Install Open MPI " TERN_MPI_VERSION ", or build tern again.",
                mpirun, strerror(errno));
}
