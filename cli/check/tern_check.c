/* tern-check: an MPI program that checks the network between pairs of nodes, round by round. */
#include <unistd.h>

#include "cli/check/checks.h"
#include "cli/check/options.h"
#include "cli/check/report.h"
#include "cli/check/route.h"
#include "cli/check/tree.h"
#include "cli/check/watchdog.h"
#include "cli/text.h"

const char tern_program_name[] = "tern-check";

enum { PASSED, FAILED, REFUSED };

/* Thousands of ranks may be loading their libraries from one file server. */
static const double seconds_to_load = 120;

static void allow_for_call(const char *call, const tern_options_t *options)
{
    char node[256] = "";
    gethostname(node, sizeof node - 1);
    tern_watchdog_describe("a rank on %s is in %s", node, call);
    tern_watchdog_allow(seconds_to_load + options->timeout);
}

// NOLINTNEXTLINE(readability-non-const-parameter): as MPI declares it
static void on_error(MPI_Comm *comm, int *error, ...)
{
    (void)comm;
    tern_watchdog_fail(*error);
}

/* The pairs' communicators inherit the handler. */
static void catch_errors(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
}

static int refuse(int rank, const char *reason)
{
    if (rank == 0)
        fprintf(stderr, "tern-check: %s. Run \"tern-run --hostfile FILE -N 1 tern-check\".\n",
                reason);
    return REFUSED;
}

static tern_findings_t check_pair(int rank, int partner, double timeout)
{
    if (partner == TERN_NO_PARTNER)
        return (tern_findings_t){0};
    tern_pair_t pair;
    tern_watchdog_allow(timeout);
    tern_pair_open(&pair, rank, partner);
    tern_check_messages(&pair);
    tern_check_one_sided(&pair);
    tern_check_speed(&pair);
    tern_pair_close(&pair);
    return pair.findings;
}

static int run_rounds(int rank, int ranks, const tern_options_t *options)
{
    tern_pairing_t pairing = tern_pairing_plan(ranks, options->partners);
    tern_survey_t survey = {0};
    if (rank == 0) {
        tern_survey_construct(&survey, pairing);
        tern_report_plan(&survey);
    }
    /* No pair's time is to run while one of its ranks is still starting. */
    free(tern_tree_gather("", 1, seconds_to_load + options->timeout));
    bool goes_on = tern_tree_release(true, seconds_to_load + options->timeout);
    double start = MPI_Wtime();
    for (int round = 0; goes_on; round++) {
        tern_findings_t own =
            check_pair(rank, tern_pairing_partner(&pairing, round, rank), options->timeout);
        TERN_SCOPED tern_findings_t *all = tern_tree_gather(&own, sizeof own, options->timeout);
        if (rank == 0)
            tern_survey_add_round(&survey, all, options->shows_all);
        goes_on = round + 1 < pairing.rounds && MPI_Wtime() - start < options->time;
        goes_on = tern_tree_release(goes_on, options->timeout);
        tern_watchdog_keep_line(NULL);
    }
    /* Rank 0's output may be waiting for a pager, and the others for rank 0. */
    tern_watchdog_allow(0);
    if (rank == 0)
        tern_report_results(&survey, options->shows_all, MPI_Wtime() - start);
    int status = survey.wrong_pairs ? FAILED : PASSED;
    tern_survey_destruct(&survey);
    return status;
}

static int run(int rank, int ranks, const tern_options_t *options)
{
    if (ranks < 2)
        return refuse(rank, "this job has one rank, and a check needs two nodes or more");
    tern_tree_greet(options->timeout);
    allow_for_call("MPI_T_init_thread", options);
    int status = tern_variables_open() ? run_rounds(rank, ranks, options)
                                       : refuse(rank, "this job does not run on tern");
    tern_variables_close();
    return status;
}

int main(int count, char **words)
{
    tern_options_t options = tern_options_parse(words + 1);
    int rank, ranks;
    allow_for_call("MPI_Init", &options);
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    catch_errors();
    int status = run(rank, ranks, &options);
    /* The others wait here while rank 0 prints, so only its own time counts. */
    if (rank == 0)
        allow_for_call("MPI_Finalize", &options);
    MPI_Finalize();
    return rank == 0 ? status : PASSED;
}
