/* Prints changes to the environment as shell commands. */
#include "cli/shell.h"

#include "cli/environment.h"
#include "cli/sources.h"
#include "cli/text.h"

/* A script may go on after the failure, so its jobs ask for components that do not exist. The long
 * names outrank --mca, and btl stops ob1 where pml is overridden. A later success unsets both. */
static void print_failure(int status, void *unused)
{
    (void)unused;
    if (status != 0)
        printf("export OMPI_MCA_ompi_pml=%s OMPI_MCA_opal_btl=%s; false\n", TERN_FAILURE_MARK,
               TERN_FAILURE_MARK);
}

void tern_shell_pass_failure_on(void)
{
    on_exit(print_failure, NULL);
}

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

void tern_shell_print_selection(const tern_job_options_t *job, const char *components)
{
    static tern_setting_t *settings;
    tern_gather_settings(&settings);
    char *text;
    size_t size;
    lines = open_memstream(&text, &size);
    if (lines) {
        tern_ask_for_reports(job, add_line);
        tern_select(settings, job->transports, components, add_line);
    }
    if (!lines || fclose(lines) != 0)
        tern_refuse("out of memory");
    /* With the braces, output that is cut short is a syntax error and not half of the settings. */
    printf("{\n%s}\n", text);
    free(text);
    tern_flush_output();
}
