/* tern-info: what works on this machine. It is linked with no MPI, so that it can speak under any,
 * and leaves the questions to the components to tern-query. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <unistd.h>

#include "cli/control_socket.h"
#include "cli/environment.h"
#include "cli/other_mpi.h"
#include "cli/shell.h"
#include "cli/text.h"

const char tern_program_name[] = "tern-info";

static const char usage[] =
    "Usage: tern-info [--json | --env [JOB-OPTION...] | --pid N [--json]]\n"
    "\n"
    "Shows which of tern's transports work on this machine, why the others do not, and\n"
    "what to do about it. MCA parameters in the environment and in files count.\n"
    "\n"
    "  --json     the same as JSON\n"
    "  --env      print shell lines with which plain mpirun or srun uses tern:\n"
    "             eval \"$(tern-info --env)\"\n"
    "  --pid N    ask a running job where its ranks are, and whom they wait for. N is the\n"
    "             process id of a rank, or of mpirun or srun\n"
    "  --help     show this text\n"
    "  --version  show the versions of tern and of its Open MPI\n"
    "\n"
    "With --env, these mean what they do for tern-run:\n"
    "\n"
    "  --transports LIST  the transports to use, with commas between them\n"
    "  --stall SECONDS    after so long without progress, say why the job hangs, and where\n"
    "  --stall-abort      then end the job, with status 117\n"
    "  --report FILE      write where the time went: a summary of one screen for FILE.txt,\n"
    "                     all figures for FILE.json, and otherwise a page, such as run.html.\n"
    "                     It may be given several times\n";

static const char known_options[] =
    "--json, --env, --pid N, --help and --version, and for --env also --transports LIST, "
    "--stall SECONDS, --stall-abort and --report FILE";

/* Under mpirun or srun the query would take itself for a rank of their job. */
static void leave_job(void)
{
    static const char *const prefixes[] = {
        "PMIX_", "PMI_", "SLURM_", "FLUX_", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix"};
    for (char **entry = environ; *entry;) {
        bool is_launchers = false;
        for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
            is_launchers |= strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0;
        TERN_SCOPED char *name = tern_format("%.*s", (int)strcspn(*entry, "="), *entry);
        entry = is_launchers && getenv(name) && unsetenv(name) == 0 ? environ : entry + 1;
    }
}

/* The option also counts if it is abbreviated or mistyped, or among arguments that are wrong. So do
 * those that only go with it, since an eval that has forgotten it must fail too. */
static bool asks_for_env(char **words)
{
    bool asks = false;
    while (*++words) {
        const char *option = *words + strspn(*words, "-");
        TERN_SCOPED char *name = tern_format("%.*s", (int)strcspn(option, "="), option);
        asks |= *name == 'e' || tern_is_among(" transports stall stall-abort report ", name);
    }
    return asks;
}

/* The other words move down within their array. Returns their count. */
static int take_job_options(tern_job_options_t *job, char **words)
{
    int kept = 1;
    for (char **word = words + 1; *word;) {
        int used = tern_take_job_option(job, word);
        word += used;
        if (!used)
            words[kept++] = *word++;
    }
    words[kept] = NULL;
    return kept;
}

static int parse_mode(int count, char **words, const char **process, bool *as_json)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},      {"env", no_argument, NULL, 'e'},
        {"pid", required_argument, NULL, 'p'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},   {0}};
    int mode = 0;
    for (int option; (option = getopt_long(count, words, "hV", options, NULL)) != -1;) {
        if (option == '?')
            tern_refuse("there are %s.", known_options);
        if (option == 'h' || option == 'V')
            return option;
        if (mode && (mode == 'e') != (option == 'e'))
            tern_refuse("--env and %s do not go together. Give one of them.",
                        mode == 'p' || option == 'p' ? "--pid" : "--json");
        *as_json |= option == 'j';
        *process = option == 'p' ? optarg : *process;
        mode = *process ? 'p' : option;
    }
    if (optind < count)
        tern_refuse("\"%s\" is not an option. There are %s.", words[optind], known_options);
    return mode;
}

int main(int count, char **words)
{
    /* The next file that is opened would take its place, and swallow the output. */
    if (fcntl(STDOUT_FILENO, F_GETFD) < 0)
        tern_refuse("cannot write the output, because it is closed. Leave it open.");
    if (asks_for_env(words))
        tern_shell_pass_failure_on();
    const char *process = NULL;
    tern_job_options_t job = {0};
    int other_count = take_job_options(&job, words);
    bool as_json = false;
    int mode = parse_mode(other_count, words, &process, &as_json);
    if (mode == 'h' || mode == 'V') {
        fputs(mode == 'h' ? usage : TERN_VERSION_LINE, stdout);
        tern_flush_output();
        return 0;
    }
    if (mode != 'e' && other_count < count)
        tern_refuse("--transports, --stall, --stall-abort and --report are for a job, and go only "
                    "with --env. Use "
                    "them as in eval \"$(tern-info --env --stall 30)\", or give them to tern-run.");
    if (mode == 'p')
        return tern_query_rank(process, as_json);
    TERN_SCOPED char *components = tern_find_components();
    TERN_SCOPED char *query = tern_format("%s/tern-query", components);
    tern_check_own_mpirun();
    tern_check_program(query, "a program in this environment");
    TERN_SCOPED char *conflict = tern_conflict_on_path();
    if (mode != 'e') {
        leave_job();
        tern_offer_mpi_library();
        execl(query, query, components, as_json ? "json" : "text", conflict ? conflict : "", NULL);
        tern_refuse("cannot run %s: %s. Install tern again.", query, strerror(errno));
    }
    if (conflict)
        fprintf(stderr, "tern-info: %s\n", conflict);
    else
        tern_shell_print_selection(&job, components);
    return conflict != NULL;
}
