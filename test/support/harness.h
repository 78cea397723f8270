/* What the MPI test programs share. A program is a table of named cases, run by name. */
#pragma once

#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, ranks;

#define EXPECT(condition, ...)                                                                     \
    ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, __VA_ARGS__))

__attribute__((format(printf, 4, 5))) static inline _Noreturn void
fail(const char *file, int line, const char *condition, const char *format, ...)
{
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: rank %d: expected %s: %s\n", file, line, rank, condition, detail);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

/* Never zero, and with no short period, so that a misplaced piece shows. */
static inline unsigned char pattern_byte(uint64_t seed, size_t position)
{
    return (unsigned char)((position + (seed << 40) + seed) * 0x9e3779b97f4a7c15 >> 56) | 1;
}

static inline void fill(void *buffer, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)buffer)[i] = pattern_byte(seed, i);
}

static inline void expect_filled(const void *buffer, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size; i++)
        EXPECT(((const unsigned char *)buffer)[i] == pattern_byte(seed, i),
               "byte %zu of %zu, seed %llu", i, size, (unsigned long long)seed);
}

/* Both ranks call it. The receiver checks the bytes. */
static inline void pass_filled(int sender, int receiver, int tag, void *buffer, int size, int seed)
{
    if (rank == sender) {
        fill(buffer, size, seed);
        MPI_Send(buffer, size, MPI_BYTE, receiver, tag, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer, size, MPI_BYTE, sender, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect_filled(buffer, size, seed);
    }
}

/* An MPI_T counter of this rank, such as pml_tern_eager_messages. It counts from its opening,
 * unless it is a level. */
typedef struct counter {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
} counter_t;

static inline counter_t counter_open(const char *name)
{
    counter_t counter;
    int index, count;
    EXPECT(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS ||
               MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_LEVEL, &index) == MPI_SUCCESS,
           "%s", name);
    MPI_T_pvar_session_create(&counter.session);
    MPI_T_pvar_handle_alloc(counter.session, index, NULL, &counter.handle, &count);
    return counter;
}

static inline unsigned long long counter_read(counter_t counter)
{
    unsigned long long value;
    EXPECT(MPI_T_pvar_read(counter.session, counter.handle, &value) == MPI_SUCCESS, "a counter");
    return value;
}

/* The counters that a variable of the environment names, with spaces between them. */
typedef struct counter_list {
    int count;
    char names[16][64];
    counter_t counters[16];
} counter_list_t;

static inline counter_list_t counter_list_open(const char *variable)
{
    counter_list_t list = {0};
    const char *rest = getenv(variable);
    for (int used; rest && sscanf(rest, "%63s%n", list.names[list.count], &used) == 1;
         rest += used) {
        list.counters[list.count] = counter_open(list.names[list.count]);
        list.count++;
        EXPECT(list.count < 16, "fewer counters in %s", variable);
    }
    return list;
}

/* Whether each has moved on some rank, or on none. */
static inline void expect_moved(const counter_list_t *list, bool moved)
{
    for (int i = 0; i < list->count; i++) {
        unsigned long long sum = counter_read(list->counters[i]);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
        EXPECT((sum > 0) == moved, "%s counted %llu", list->names[i], sum);
    }
}

static inline long number_in(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : otherwise;
}

typedef struct test_case {
    const char *name;
    void (*run)(void);
} test_case_t;

/* Runs the cases named on the command line, or all. The table ends with a null name. */
static inline int run_cases(int argc, char **argv, int thread_level, const test_case_t *cases)
{
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    EXPECT(provided >= thread_level, "thread level %d", provided);
    MPI_T_init_thread(thread_level, &provided);
    counter_list_t moved = counter_list_open("MOVED_COUNTERS");
    counter_list_t still = counter_list_open("STILL_COUNTERS");
    int ran = 0;
    for (const test_case_t *test = cases; test->name; test++) {
        bool named = argc == 1;
        for (int i = 1; i < argc; i++)
            named |= strcmp(argv[i], test->name) == 0;
        if (named) {
            test->run();
            MPI_Barrier(MPI_COMM_WORLD);
            ran++;
        }
    }
    EXPECT(ran >= argc - 1, "a case on the command line does not exist");
    expect_moved(&moved, true);
    expect_moved(&still, false);
    MPI_T_finalize();
    return MPI_Finalize();
}
