/* Reads and checks --transports, --stall and --report. */
#include "cli/job_options.h"

#include <unistd.h>

#include "cli/text.h"
#include "util/parse.h"

int tern_take_job_option(tern_job_options_t *options, char *const *words)
{
    if (words[0][0] != '-')
        return 0;
    const struct {
        const char *name, *need;
        const char **value;
    } known[] = {{"transports", "a list, as in --transports self,shm", &options->transports},
                 {"stall", "a time, as in --stall 30", &options->stall},
                 {"report", "a file, as in --report run.html", &options->report}};
    const char *option = words[0] + 1 + (words[0][1] == '-'), *next = words[1];
    size_t length = strcspn(option, "=");
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (length != strlen(known[i].name) || strncmp(option, known[i].name, length) != 0)
            continue;
        if (!option[length] && (!next || next[0] == '-'))
            tern_refuse("--%s needs %s", known[i].name, known[i].need);
        *known[i].value = option[length] ? option + length + 1 : next;
        return option[length] ? 1 : 2;
    }
    return 0;
}

void tern_ask_for_reports(const tern_job_options_t *options, tern_setter_t set)
{
    if (options->stall) {
        if (!tern_parse_time(options->stall, &(size_t){0}))
            tern_refuse("--stall \"%s\" is not a time such as 10, 2.5s or 5min.", options->stall);
        set("OMPI_MCA_pml_tern_stall", options->stall);
    }
    if (!options->report)
        return;
    if (!*options->report)
        tern_refuse("--report needs a file, as in --report run.html");
    /* Rank 0 may be started in another directory. */
    TERN_SCOPED char *directory = *options->report == '/' ? NULL : getcwd(NULL, 0);
    TERN_SCOPED char *path =
        tern_format("%s%s%s", directory ? directory : "", directory ? "/" : "", options->report);
    set("OMPI_MCA_pml_tern_report", path);
}
