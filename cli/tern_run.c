/* tern-run: mpirun with tern selected. It becomes mpirun, so signals and the exit status are
 * mpirun's own. Its settings go into the environment, which mpirun forwards to every rank. */
#include <errno.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/environment.h"
#include "cli/other_mpi.h"
#include "cli/sources.h"
#include "cli/text.h"

const char tern_program_name[] = "tern-run";

static const char usage[] =
    "Usage: tern-run [OPTION...] [MPIRUN-OPTION...] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs an MPI program with mpirun, on tern's point-to-point layer.\n"
    "\n"
    "  --transports LIST  the transports to use, with commas between them. self, shm, ofi,\n"
    "                     verbs and tcp are tern's; ompi_tcp is Open MPI's tcp, and any other\n"
    "                     name is a BTL of Open MPI's too. self is always included. Default:\n"
    "                     all of tern's; ofi and verbs only between nodes, on hardware that\n"
    "                     is there\n"
    "  --stall SECONDS    after so long without progress, say why the job hangs, and where\n"
    "  --stall-abort      then end the job, with status 117\n"
    "  --report FILE      write where the time went: a summary of one screen for FILE.txt,\n"
    "                     all figures for FILE.json, and otherwise a page, such as run.html.\n"
    "                     It may be given several times\n"
    "  --help             show this text\n"
    "  --version          show the versions of tern and of its Open MPI\n"
    "\n"
    "All other arguments go to mpirun. For example:\n"
    "\n"
    "  tern-run -np 4 ./app\n"
    "  tern-run --transports self,shm --mca pml_tern_eager_limit 4k -np 2 ./app\n";

static void set_variable(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

static void check_mpi(const tern_arguments_t *arguments)
{
    tern_check_own_mpirun();
    bool all_known = true;
    for (int i = 0; i < arguments->program_count; i++)
        all_known &= tern_check_program(arguments->programs[i], arguments->programs[i]);
    /* What a script will load cannot be seen from here, but the user's shell hints at it. */
    TERN_SCOPED char *conflict = all_known ? NULL : tern_conflict_on_path();
    if (conflict)
        fprintf(stderr, "tern-run: warning: %s\n", conflict);
}

int main(int count, char **words)
{
    tern_arguments_t arguments = tern_arguments_parse(count, words);
    if (arguments.wants_help || arguments.wants_version) {
        fputs(arguments.wants_help ? usage : TERN_VERSION_LINE, stdout);
        tern_flush_output();
        return 0;
    }
    if (arguments.rest_count == 1)
        tern_refuse("no program to run. Try \"tern-run -np 2 ./app\", or \"tern-run --help\".");

    tern_ask_for_reports(&arguments.job, set_variable);
    char *components = tern_find_components();
    check_mpi(&arguments);
    tern_gather_settings(&arguments.settings);
    tern_select(arguments.settings, arguments.job.transports, components, set_variable);
    tern_protect_last_words(arguments.settings, set_variable);
    tern_protect_spawns(arguments.settings, set_variable);
    free(components);

    char mpirun[] = TERN_MPIRUN;
    arguments.rest[0] = mpirun;
    execv(mpirun, arguments.rest);
    tern_refuse("cannot run %s: %s. Install Open MPI " TERN_MPI_VERSION ", or build tern again.",
                mpirun, strerror(errno));
}
