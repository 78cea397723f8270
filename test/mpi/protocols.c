/* Sends MESSAGES messages of each size in $SIZES, and prints how far each of $COUNTERS moved:
 * "counted SIDE SIZE ARRIVAL VALUE...". */
#include "test/support/pair.h"

enum { MESSAGES = 10, MOST_COUNTERS = 16 };

static counter_t counters[MOST_COUNTERS];
static int counter_count;

static void read_all(unsigned long long *values)
{
    for (int i = 0; i < counter_count; i++)
        values[i] = counter_read(counters[i]);
}

static void report(const char *side, int size, arrival_t arrival, const unsigned long long *before)
{
    printf("counted %s %d %d", side, size, arrival);
    for (int i = 0; i < counter_count; i++)
        printf(" %llu", counter_read(counters[i]) - before[i]);
    puts("");
}

static void measure(int size, arrival_t arrival)
{
    unsigned long long before_receiving[MOST_COUNTERS], before_sending[MOST_COUNTERS];
    size_t total = (size_t)size * MESSAGES;
    char *from = filled(total, size), *to = zeroed(total);
    MPI_Request sends[MESSAGES], receives[MESSAGES];
    read_all(before_receiving);
    for (int i = 0; rank == RECEIVER && arrival == EXPECTED && i < MESSAGES; i++)
        MPI_Irecv(to + (size_t)i * size, size, MPI_BYTE, SENDER, i, WORLD, &receives[i]);
    MPI_Barrier(WORLD);
    read_all(before_sending);
    for (int i = 0; rank == SENDER && i < MESSAGES; i++)
        MPI_Isend(from + (size_t)i * size, size, MPI_BYTE, RECEIVER, i, WORLD, &sends[i]);
    for (int i = 0; rank == RECEIVER && arrival == UNEXPECTED && i < MESSAGES; i++) {
        MPI_Probe(SENDER, MESSAGES - 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(to + (size_t)i * size, size, MPI_BYTE, SENDER, i, WORLD, &receives[i]);
    }
    if (rank == RECEIVER) {
        MPI_Waitall(MESSAGES, receives, MPI_STATUSES_IGNORE);
        expect_filled(to, total, size);
        report("receiver", size, arrival, before_receiving);
    }
    if (rank == SENDER) {
        MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
        report("sender", size, arrival, before_sending);
    }
    free(from);
    free(to);
}

static char *list_in(const char *variable)
{
    const char *list = getenv(variable);
    EXPECT(list, "%s", variable);
    return strdup(list);
}

static void count(void)
{
    char *names = list_in("COUNTERS"), *sizes = list_in("SIZES");
    for (char *name = strtok(names, " "); name; name = strtok(NULL, " ")) {
        EXPECT(counter_count < MOST_COUNTERS, "fewer counters");
        counters[counter_count++] = counter_open(name);
    }
    for (char *rest = sizes; *rest;) {
        int size = (int)strtol(rest, &rest, 10);
        measure(size, EXPECTED);
        measure(size, UNEXPECTED);
    }
    free(names);
    free(sizes);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"count", count}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
