/* Reads tern-check's command line. All ranks have the same, so only the first speaks of it. */
#include "cli/check/options.h"

#include <limits.h>

#include "cli/text.h"
#include "util/parse.h"

static const char usage[] =
    "Usage: tern-run --hostfile FILE -N 1 tern-check [OPTION...]\n"
    "\n"
    "Checks the network between pairs of nodes. It runs each of tern's protocols and the\n"
    "one-sided calls, compares every byte, and shows the transport, rails, latency and\n"
    "bandwidth of the pairs, with outliers marked.\n"
    "\n"
    "  --all              list every pair; of more than 45, only marked ones are listed\n"
    "  --partners NUMBER  the most partners for each node. Default: 64\n"
    "  --time SECONDS     begin no round of pairs after so long. Default: 50\n"
    "  --timeout SECONDS  end the job if one pair takes so long. Default: 20\n"
    "  --help             show this text\n"
    "  --version          show the versions of tern and of its Open MPI\n"
    "\n"
    "The exit status is 1 for a wrong byte, an error or a hang, and 2 if it cannot start.\n";

/* With any other status, mpirun could end the first rank before that has spoken. */
static void leave_unless_first(void)
{
    const char *rank = getenv("PMIX_RANK");
    if (rank && strcmp(rank, "0") != 0)
        exit(0);
}

static _Noreturn void answer(const char *text)
{
    leave_unless_first();
    fputs(text, stdout);
    tern_flush_output();
    exit(0);
}

static _Noreturn void refuse_value(const char *option, const char *need, const char *value)
{
    leave_unless_first();
    if (!value)
        tern_refuse("%s needs %s.", option, need);
    tern_refuse("%s needs %s, not \"%s\".", option, need, value);
}

static double seconds_of(const char *option, const char *value)
{
    size_t milliseconds = 0;
    if (!value || !tern_parse_time(value, &milliseconds) || !milliseconds)
        refuse_value(option, "a time above zero, such as 30, 2.5s or 5min", value);
    return (double)milliseconds / 1000;
}

static int number_of(const char *option, const char *value)
{
    char *end = NULL;
    long number = value ? strtol(value, &end, 10) : 0;
    if (number < 1 || number > INT_MAX || *end)
        refuse_value(option, "a whole number above zero", value);
    return (int)number;
}

tern_options_t tern_options_parse(char **words)
{
    tern_options_t options = {.partners = 64, .time = 50, .timeout = 20};
    while (*words) {
        const char *word = *words++, *equals = strchr(word, '=');
        TERN_SCOPED char *option = tern_format("%.*s", (int)strcspn(word, "="), word);
        bool takes_value = tern_is_among(" --partners --time --timeout ", option);
        const char *value = equals ? equals + 1 : takes_value && *words ? *words++ : NULL;
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            answer(usage);
        } else if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
            answer(TERN_VERSION_LINE);
        } else if (strcmp(word, "--all") == 0) {
            options.shows_all = true;
        } else if (strcmp(option, "--partners") == 0) {
            options.partners = number_of(option, value);
        } else if (strcmp(option, "--time") == 0) {
            options.time = seconds_of(option, value);
        } else if (strcmp(option, "--timeout") == 0) {
            options.timeout = seconds_of(option, value);
        } else {
            leave_unless_first();
            tern_refuse("unknown argument \"%s\". Try \"tern-check --help\".", word);
        }
    }
    return options;
}
