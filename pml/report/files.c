/* Finds the report's files, and replaces each only with a whole one. */
#include "pml/report/files.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/help.h"
#include "pml/core/settings.h"
#include "pml/report/words.h"
#include "util/memory.h"

typedef struct form {
    const char *suffix;
    void (*write)(FILE *stream, const tern_summary_t *summary);
} form_t;

typedef struct file {
    char *path, *draft;
    const form_t *form;
} file_t;

static struct files {
    size_t count;
    file_t *all;
} files;

static const form_t *form_of(const char *name)
{
    static const form_t forms[] = {{".json", tern_summary_write_json},
                                   {".txt", tern_screen_write},
                                   {".html", tern_page_write}};
    const char *suffix = strrchr(name, '.');
    const form_t *form = forms;
    while (form < forms + TERN_COUNT_OF(forms) - 1 &&
           (!suffix || strcasecmp(suffix, form->suffix) != 0))
        form++;
    return form;
}

/* A spawned job inherits the setting, and the application may change its directory. */
static void add_file(const char *name)
{
    files.all = tern_realloc(files.all, (files.count + 1) * sizeof *files.all);
    file_t *file = &files.all[files.count++];
    file->form = form_of(name);
    char *directory = name[0] == '/' ? NULL : getcwd(NULL, 0);
    tern_text_t text;
    fprintf(tern_text_open(&text), "%s%s%s", directory ? directory : "", directory ? "/" : "",
            name);
    free(directory);
    if (getenv("OMPI_PARENT_PORT"))
        fprintf(text.stream, ".%u%s", tern_host_self()->proc_name.jobid % 65536,
                file->form->suffix);
    file->path = tern_text_close(&text);
    fprintf(tern_text_open(&text), "%s.%d", file->path, getpid());
    file->draft = tern_text_close(&text);
}

/* Two commas stand for one that is part of a name. */
static void add_files(const char *list)
{
    char *name = tern_malloc(strlen(list) + 1);
    for (list += strspn(list, ", "); *list; list += strspn(list, ", ")) {
        size_t length = 0;
        for (; *list && (*list != ',' || *++list == ','); list++)
            name[length++] = *list;
        name[length] = '\0';
        add_file(name);
    }
    free(name);
}

static void try_file(const file_t *file)
{
    struct stat existing;
    bool is_no_file = stat(file->path, &existing) == 0 && !S_ISREG(existing.st_mode);
    FILE *trial = is_no_file ? NULL : fopen(file->draft, "wx");
    if (!trial) {
        const char *cause = is_no_file ? "it is not a plain file" : strerror(errno);
        tern_fatal("report-unwritable", file->path, tern_host_name(tern_host_self()), cause);
    }
    fclose(trial);
    unlink(file->draft);
}

void tern_report_files_open(void)
{
    if (tern_settings.report)
        add_file(tern_settings.report);
    if (tern_settings.more_reports)
        add_files(tern_settings.more_reports);
    for (size_t i = 0; !tern_host_rank(tern_host_self()) && i < files.count; i++)
        try_file(&files.all[i]);
}

static void write_file(const file_t *file, const tern_summary_t *summary)
{
    FILE *stream = fopen(file->draft, "wx");
    if (stream) {
        file->form->write(stream, summary);
        bool is_whole = !ferror(stream);
        if (fclose(stream) == 0 && is_whole && rename(file->draft, file->path) == 0)
            return;
    }
    tern_notice("report-unwritten", file->path, strerror(errno));
    unlink(file->draft);
}

void tern_report_files_write(tern_summary_t *summary)
{
    tern_summary_conclude(summary);
    for (size_t i = 0; i < files.count; i++)
        write_file(&files.all[i], summary);
}

void tern_report_files_excuse(const char *cause)
{
    for (size_t i = 0; i < files.count; i++)
        tern_notice("report-unwritten", files.all[i].path, cause);
}

void tern_report_files_close(void)
{
    for (size_t i = 0; i < files.count; i++) {
        free(files.all[i].path);
        free(files.all[i].draft);
    }
    free(files.all);
    files = (struct files){0};
}
