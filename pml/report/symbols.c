/* Has tern-frames find the function, file and line of frames, and writes those. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pml/report/frames.h"
#include "pml/report/words.h"
#include "util/memory.h"

/* It lies beside this component. */
static char *path_of_program(void)
{
    Dl_info own;
    dladdr((void *)path_of_program, &own);
    tern_text_t path;
    fprintf(tern_text_open(&path), "%.*stern-frames",
            (int)(basename(own.dli_fname) - own.dli_fname), own.dli_fname);
    return tern_text_close(&path);
}

/* With the rest of the environment it would load the application's tools, and libdw might ask
 * servers for debugging information. */
static char *library_path(void)
{
    static const char name[] = "LD_LIBRARY_PATH=";
    char **variable = environ;
    while (variable && *variable && strncmp(*variable, name, strlen(name)) != 0)
        variable++;
    return variable ? *variable : NULL;
}

void tern_frames_run(char **words, void (*take)(char *line, void *data), void *data)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    words[0] = path_of_program();
    pid_t child;
    int error =
        posix_spawn(&child, words[0], &actions, NULL, words, (char *[]){library_path(), NULL});
    posix_spawn_file_actions_destroy(&actions);
    free(words[0]);
    close(ends[1]);

    /* stdio would lose a part of a line to a signal of the application's. */
    tern_text_t output;
    FILE *stream = tern_text_open(&output);
    char piece[BUFSIZ];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(ends[0], piece, sizeof piece))) > 0;)
        fwrite(piece, 1, (size_t)size, stream);
    close(ends[0]);
    if (!error)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    char *rest = tern_text_close(&output);
    for (char *line; (line = strsep(&rest, "\n")) && rest;)
        take(line, data);
    free(output.text);
}

bool tern_frames_are_same(const tern_frame_t *a, const tern_frame_t *b)
{
    return a->offset == b->offset && strcmp(a->module, b->module) == 0;
}

static tern_source_t *source_new(const tern_frame_t *frame)
{
    tern_source_t *source = tern_calloc(1, sizeof *source);
    source->frame = *frame;
    return source;
}

const tern_source_t *tern_symbols_add(tern_symbols_t *symbols, const tern_frame_t *frame)
{
    for (size_t i = 0; i < symbols->count; i++)
        if (tern_frames_are_same(&symbols->sources[i]->frame, frame))
            return symbols->sources[i];
    symbols->sources =
        tern_realloc(symbols->sources, (symbols->count + 1) * sizeof(tern_source_t *));
    return symbols->sources[symbols->count++] = source_new(frame);
}

typedef struct reading {
    const tern_symbols_t *symbols;
    size_t index;
    tern_source_t *last;
} reading_t;

static void take_source(char *line, void *data)
{
    reading_t *reading = data;
    char *numbers = strsep(&line, "\t");
    const char *function = strsep(&line, "\t");
    size_t index = strtoul(numbers, &numbers, 10);
    if (!line || index >= reading->symbols->count)
        return;
    tern_source_t *source = reading->symbols->sources[index];
    if (reading->last && index == reading->index)
        source = reading->last->caller = source_new(&source->frame);
    reading->index = index;
    reading->last = source;
    source->line = (unsigned)strtoul(numbers, NULL, 10);
    size_t room = sizeof source->function - sizeof "...";
    snprintf(source->function, sizeof source->function, "%.*s%s", (int)room, function,
             strlen(function) > room ? "..." : "");
    /* The end of a path says most. */
    snprintf(source->file, sizeof source->file, "%s",
             line + strlen(line) - tern_min(strlen(line), sizeof source->file - 1));
}

static int by_module(const void *a, const void *b)
{
    return strcmp((*(tern_source_t *const *)a)->frame.module,
                  (*(tern_source_t *const *)b)->frame.module);
}

void tern_symbols_resolve(tern_symbols_t *symbols)
{
    size_t count = symbols->count;
    if (!count)
        return;
    qsort(symbols->sources, count, sizeof(tern_source_t *), by_module);
    char **words = tern_calloc(2 * count + 3, sizeof *words);
    tern_figure_t *offsets = tern_calloc(count, sizeof *offsets);
    words[1] = "name";
    for (size_t i = 0; i < count; i++) {
        tern_frame_t *frame = &symbols->sources[i]->frame;
        snprintf(offsets[i].text, sizeof offsets[i].text, "%" PRIx64, frame->offset);
        words[2 * i + 2] = frame->module;
        words[2 * i + 3] = offsets[i].text;
    }
    tern_frames_run(words, take_source, &(reading_t){.symbols = symbols});
    free(offsets);
    free(words);
}

void tern_symbols_destruct(tern_symbols_t *symbols)
{
    for (size_t i = 0; i < symbols->count; i++) {
        for (tern_source_t *source = symbols->sources[i], *caller; source; source = caller) {
            caller = source->caller;
            free(source);
        }
    }
    free(symbols->sources);
}

bool tern_sources_are_same(const tern_source_t *a, const tern_source_t *b)
{
    if (!a || !b)
        return a == b;
    return a->line ? a->line == b->line && strcmp(a->file, b->file) == 0 &&
                         strcmp(a->function, b->function) == 0
                   : tern_frames_are_same(&a->frame, &b->frame);
}

/* Without a line, the offset is what addr2line takes for a position-independent file. */
void tern_source_write(FILE *stream, const tern_source_t *source, bool has_folders)
{
    const char *path = source->line ? source->file : source->frame.module;
    fprintf(stream, "%s%s%s", source->function, *source->function ? " at " : "",
            has_folders ? path : basename(path));
    if (source->line)
        fprintf(stream, ":%u", source->line);
    else
        fprintf(stream, "+0x%" PRIx64, source->frame.offset);
}

void tern_call_write(FILE *stream, const char *call, const tern_source_t *source)
{
    fprintf(stream, "%s%s", call, *call && source ? ", called by " : "");
    if (source)
        tern_source_write(stream, source, false);
    else if (!*call)
        fputs("MPI", stream);
}

void tern_source_write_json(tern_json_t *json, const tern_source_t *source)
{
    tern_json_text(json, "function", *source->function ? source->function : NULL);
    tern_json_text(json, "file", source->line ? source->file : NULL);
    tern_json_number_if_any(json, "line", source->line ? (int64_t)source->line : -1);
    tern_json_text(json, "module", source->frame.module);
    tern_json_number(json, "offset", source->frame.offset);
}
