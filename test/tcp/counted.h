/* What the programs of test/tcp share: cases that run with the counters of tcp open, and with no
 * barrier before or between them, which would make connections of its own. */
#pragma once

#include "test/support/tallies.h"

enum { PACKETS, RMA_BYTES, WRITES, HELD, CONNECTIONS, OPEN, EVICTIONS, STRANGERS, UNUSABLE, KINDS };

static const char *const tcp_names[KINDS] = {"packets",   "rma_bytes",   "writes",
                                             "held",      "connections", "open_connections",
                                             "evictions", "strangers",   "unusable_addresses"};
static counter_t tcp_counters[KINDS];
static const test_case_t *tcp_cases;
static char **chosen_names;

static inline unsigned long long counted(int kind)
{
    return counter_read(tcp_counters[kind]);
}

static inline void send_filled(int receiver, int size, int seed)
{
    void *buffer = allocate(size);
    pass_filled(rank, receiver, 0, buffer, size, seed);
    free(buffer);
}

static inline void receive_filled(int sender, int size, int seed)
{
    void *buffer = allocate(size);
    pass_filled(sender, rank, 0, buffer, size, seed);
    free(buffer);
}

static inline void exchange(int receiver, int sender, int size, int tag)
{
    void *out = allocate(size), *in = allocate(size);
    fill(out, size, rank + 1000 * tag);
    MPI_Sendrecv(out, size, MPI_BYTE, receiver, tag, in, size, MPI_BYTE, sender, tag,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect_filled(in, size, sender + 1000 * tag);
    free(out);
    free(in);
}

static inline void exchange_with_all(int size, int tag)
{
    for (int step = 1; step < ranks; step++)
        exchange((rank + step) % ranks, (rank + ranks - step) % ranks, size, tag);
}

/* Before another case, this gives ranks 0 and 1 a connection. A job that is to fail prints no
 * tallies, so a line says what has carried it so far. */
static inline void contact(void)
{
    if (rank == 0)
        send_filled(1, 8, 0);
    receive_filled(1 - rank, 8, 0);
    if (rank == 1)
        send_filled(0, 8, 0);
    EXPECT(counted(PACKETS) > 0, "another transport has carried the message");
    printf("contact over tcp\n");
    fflush(stdout);
}

/* A file that holds a number appears whole. */
static inline void publish(const char *name, long number)
{
    char draft[64];
    snprintf(draft, sizeof draft, "%s.draft", name);
    FILE *file = fopen(draft, "w");
    EXPECT(file && fprintf(file, "%ld\n", number) > 0 && !fclose(file), "%s", draft);
    EXPECT(!rename(draft, name), "%s", name);
}

static inline long await_number(const char *name)
{
    char text[32];
    await_file(name);
    FILE *file = fopen(name, "r");
    EXPECT(file && fgets(text, sizeof text, file) && !fclose(file), "%s", name);
    return strtol(text, NULL, 10);
}

/* A barrier that sends nothing. */
static inline void meet(const char *place)
{
    char name[64];
    snprintf(name, sizeof name, "%s-%d", place, rank);
    make_file(name);
    for (int other = 0; other < ranks; other++) {
        snprintf(name, sizeof name, "%s-%d", place, other);
        await_file(name);
    }
}

static inline void run_chosen(void)
{
    for (int kind = 0; kind < KINDS; kind++) {
        char name[64];
        snprintf(name, sizeof name, "btl_tern_tcp_%s", tcp_names[kind]);
        tcp_counters[kind] = counter_open(name);
    }
    /* The progress thread would take a quicker rank's packets before they are counted. */
    meet("counting");
    for (char **name = chosen_names; *name; name++) {
        const test_case_t *test = tcp_cases;
        while (test->name && strcmp(test->name, *name) != 0)
            test++;
        EXPECT(test->name, "there is no case %s", *name);
        test->run();
    }
    /* All are read before the reductions add to them. */
    unsigned long long values[KINDS];
    for (int kind = 0; kind < KINDS; kind++)
        values[kind] = counted(kind);
    for (int kind = 0; kind < KINDS; kind++)
        print_sum(tcp_names[kind], values[kind]);
}

/* Runs the cases in the order of the command line, and prints each counter's sum over the ranks. */
static inline int run_counted(char **argv, int thread_level, const test_case_t *cases)
{
    tcp_cases = cases;
    chosen_names = argv + 1;
    return run_cases(1, argv, thread_level, (test_case_t[]){{"chosen", run_chosen}, {0}});
}
