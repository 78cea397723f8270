/* Prints changes to the environment as shell commands. */
#include "cli/shell.h"

#include "cli/environment.h"
#include "cli/sources.h"
#include "cli/srun.h"
#include "cli/text.h"

/* They are held back until nothing can be refused any more. */
static FILE *lines;

static void add_line(const char *name, const char *value)
{
    if (!value) {
        fprintf(lines, "unset %s;\n", name);
        return;
    }
    fprintf(lines, "export %s='", name);
    for (; *value; value++)
        fprintf(lines, *value == '\'' ? "%c\\''" : "%c", *value);
    fputs("';\n", lines);
}

/* A script may go on after the failure, so its jobs ask for components that do not exist. The long
 * names outrank --mca, and btl stops ob1 where pml is overridden. A later success unsets both. */
static void print_failure(int status, void *unused)
{
    (void)unused;
    if (status == 0)
        return;
    lines = stdout;
    tern_pass_through_srun(" OMPI_MCA_ompi_pml OMPI_MCA_opal_btl ", add_line);
    printf("export OMPI_MCA_ompi_pml=%s OMPI_MCA_opal_btl=%s; false\n", TERN_FAILURE_MARK,
           TERN_FAILURE_MARK);
}

void tern_shell_pass_failure_on(void)
{
    on_exit(print_failure, NULL);
}

/* The variables that the lines set or unset, with a space before and after each. */
static char *changed;

static void change(const char *name, const char *value)
{
    add_line(name, value);
    char *longer = tern_format("%s%s ", changed ? changed : " ", name);
    free(changed);
    changed = longer;
}

void tern_shell_print_selection(const tern_job_options_t *job, const char *components)
{
    static tern_setting_t *settings;
    tern_gather_settings(&settings);
    char *text;
    size_t size;
    lines = open_memstream(&text, &size);
    if (lines) {
        tern_ask_for_reports(job, change);
        tern_select(settings, job->transports, components, change);
        tern_pass_through_srun(changed, add_line);
    }
    if (!lines || fclose(lines) != 0)
        tern_refuse("out of memory");
    /* With the braces, output that is cut short is a syntax error and not half of the settings. */
    printf("{\n%s}\n", text);
    free(text);
    tern_flush_output();
}
