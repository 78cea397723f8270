/* Reads and checks --transports, --stall, --stall-abort and --report. */
#include "cli/job_options.h"

#include <unistd.h>

#include "cli/text.h"
#include "util/parse.h"

static void add_report(tern_job_options_t *options, const char *file)
{
    if (!*file)
        tern_refuse("--report needs a file, as in --report run.html");
    /* Rank 0 may be started in another directory. */
    TERN_SCOPED char *directory = *file == '/' ? NULL : getcwd(NULL, 0);
    char *path = tern_format("%s%s%s", directory ? directory : "", directory ? "/" : "", file);
    if (!options->report) {
        options->report = path;
        return;
    }
    TERN_SCOPED char *earlier = options->more_reports,
                     *escaped = tern_allocate(2 * strlen(path) + 1);
    for (char *from = path, *to = escaped; *from; from++) {
        *to++ = *from;
        if (*from == ',')
            *to++ = ',';
    }
    options->more_reports =
        tern_format("%s%s%s", earlier ? earlier : "", earlier ? "," : "", escaped);
    free(path);
}

int tern_take_job_option(tern_job_options_t *options, char *const *words)
{
    if (words[0][0] != '-')
        return 0;
    const char *report = NULL;
    const struct {
        const char *name, *need;
        const char **value;
    } known[] = {{"transports", "a list, as in --transports self,shm", &options->transports},
                 {"stall", "a time, as in --stall 30", &options->stall},
                 {"report", "a file, as in --report run.html", &report}};
    const char *option = words[0] + 1 + (words[0][1] == '-'), *next = words[1];
    size_t length = strcspn(option, "=");
    if (length == strlen("stall-abort") && strncmp(option, "stall-abort", length) == 0) {
        if (option[length])
            tern_refuse(
                "--stall-abort takes no value. Give the time as in --stall 60 --stall-abort");
        options->stall_abort = true;
        return 1;
    }
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (length != strlen(known[i].name) || strncmp(option, known[i].name, length) != 0)
            continue;
        if (!option[length] && (!next || next[0] == '-'))
            tern_refuse("--%s needs %s", known[i].name, known[i].need);
        *known[i].value = option[length] ? option + length + 1 : next;
        if (report)
            add_report(options, report);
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
    if (options->stall_abort)
        set("OMPI_MCA_pml_tern_stall_abort", "on");
    if (options->report) {
        set("OMPI_MCA_pml_tern_report", options->report);
        set("OMPI_MCA_pml_tern_more_reports", options->more_reports);
    }
}
