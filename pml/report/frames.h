/* The application's frames, in a form that holds in another process, and their places in the
 * source. Plain C. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "util/json.h"
#include "util/table.h"

enum { TERN_PATH_SIZE = 376, TERN_CALL_SIZE = 40, TERN_MOST_FRAMES = 12 };

typedef struct tern_frame {
    uint64_t offset;             /* from the module's first byte in memory */
    char module[TERN_PATH_SIZE]; /* the path of the program or library */
} tern_frame_t;

typedef struct tern_stack {
    char call[TERN_CALL_SIZE]; /* the function of MPI or of the C library that it is in, or empty */
    uint64_t count;
    tern_frame_t frames[TERN_MOST_FRAMES]; /* the innermost first */
} tern_stack_t;

/* stack.c */

/* This is for a thread that is within MPI. */
void tern_stack_of_this_thread(tern_stack_t *stack);

/* It has no frames if tern-frames is missing, or may not trace this process. */
void tern_stack_of_thread(tern_stack_t *stack, pid_t thread);

/* Returns the address from which the application has called MPI, or zero. `*call` is the name of
 * that call, or null. The cache makes this take microseconds, and has nothing to free in it. */
uintptr_t tern_call_site(const char **call, tern_table_t *cache);

void tern_frame_locate(tern_frame_t *frame, uintptr_t address);

/* symbols.c */

/* What is not known is empty or zero. */
typedef struct tern_source {
    tern_frame_t frame;
    char function[160], file[TERN_PATH_SIZE];
    unsigned line;
    struct tern_source *caller; /* the function into which this one is inlined */
} tern_source_t;

/* All zeros is an empty set. */
typedef struct tern_symbols {
    size_t count;
    tern_source_t **sources;
} tern_symbols_t;

/* What this returns has its names after tern_symbols_resolve. */
const tern_source_t *tern_symbols_add(tern_symbols_t *symbols, const tern_frame_t *frame);
void tern_symbols_resolve(tern_symbols_t *symbols);
void tern_symbols_destruct(tern_symbols_t *symbols);

bool tern_frames_are_same(const tern_frame_t *a, const tern_frame_t *b);

/* Two addresses on one line are the same place. */
bool tern_sources_are_same(const tern_source_t *a, const tern_source_t *b);

/* Writes "solve at halo.c:31", with or without the file's folders. */
void tern_source_write(FILE *stream, const tern_source_t *source, bool has_folders);

/* Writes "MPI_Send, called by solve at halo.c:31". The call may be empty, and the source null. */
void tern_call_write(FILE *stream, const char *call, const tern_source_t *source);

/* Adds members to the open object. */
void tern_source_write_json(tern_json_t *json, const tern_source_t *source);

/* Runs tern-frames with these words, of which it sets the first, and gives `take` each line of its
 * output. There are none in a build without libdw. */
void tern_frames_run(char **words, void (*take)(char *line, void *data), void *data);
