/* Senders that are faster than their receiver, and programs that rely on buffering. */
#include <sys/resource.h>
#include <unistd.h>

#include "test/support/pair.h"

enum { MIB = 1 << 20, FLOOD_TAG = 5, OTHER_TAG };

static long bytes_in_status(const char *field)
{
    FILE *status = fopen("/proc/self/status", "r");
    long kib = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, field, strlen(field)) == 0)
            kib = strtol(line + strlen(field), NULL, 10);
    EXPECT(kib && !fclose(status), "%s", field);
    return kib << 10;
}

static void poll_for_other(void)
{
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, OTHER_TAG, WORLD, &found, MPI_STATUS_IGNORE);
}

/* Gives even a slow sender the time to get so much further ahead. False if nothing has come. With
 * many more polls, this rank would seem to wait, and the budget would grow. */
static bool fall_behind(counter_t held, long bytes)
{
    unsigned long long before = counter_read(held);
    for (int naps = 0; naps < 8 && counter_read(held) < before + bytes; naps++) {
        usleep(200);
        poll_for_other();
    }
    return counter_read(held) > before;
}

/* All others flood rank 0, which polls for another tag and dawdles until it is well behind. */
static void slow_receiver(void)
{
    long size = number_in("FLOOD_SIZE", 1024), budget = number_in("FLOOD_BUDGET", 8L * MIB);
    long each = number_in("FLOOD_BYTES", 64L * MIB) / size / (ranks - 1);
    long *message = zeroed(size), *next = zeroed(ranks * sizeof *next);
    counter_t held = counter_open("pml_tern_unexpected_bytes");
    counter_t peak = counter_open("pml_tern_unexpected_peak");
    counter_t throttled = counter_open("pml_tern_throttled_nanoseconds");
    MPI_Barrier(WORLD);
    long before = bytes_in_status("RssAnon:"), most = before;
    for (long i = 0; rank && i < each; i++) {
        *message = i;
        MPI_Send(message, (int)size, MPI_BYTE, 0, FLOOD_TAG, WORLD);
    }
    for (long i = 0, times_full = 0; !rank && i < each * (ranks - 1); i++) {
        MPI_Status status;
        for (int polls = 0; polls < 8; polls++)
            poll_for_other();
        if (times_full < 100 && i < each / 2) {
            times_full += !fall_behind(held, 4 * size) && (long)counter_read(held) > budget;
            most = i % 50 ? most : bytes_in_status("RssAnon:");
        }
        MPI_Recv(message, (int)size, MPI_BYTE, MPI_ANY_SOURCE, FLOOD_TAG, WORLD, &status);
        EXPECT(*message == next[status.MPI_SOURCE]++, "%ld from %d", *message, status.MPI_SOURCE);
    }
    long after = bytes_in_status("RssAnon:");
    EXPECT((long)counter_read(peak) <= 2 * budget, "a peak of %llu", counter_read(peak));
    EXPECT(most - before <= 16L * MIB, "growth by %ld", most - before);
    EXPECT(after - before <= number_in("FLOOD_KEPT", 6L * MIB), "%ld bytes were kept",
           after - before);
    EXPECT(rank || most - after >= budget / 2, "only %ld bytes were given back", most - after);
    unsigned long long time = counter_read(throttled);
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, WORLD);
    EXPECT(time, "no sender was slowed");
    free(message);
    free(next);
}

static void expect_raised(counter_t raises)
{
    unsigned long long sum = counter_read(raises);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, WORLD);
    EXPECT(sum || ranks == 1, "the budget has not had to grow");
}

static int many(void)
{
    return (int)(3 * number_in("FLOOD_BUDGET", 8L * MIB) / 128);
}

static void receive_numbers(int source, int count, MPI_Comm comm)
{
    for (int i = 0, number; i < count; i++) {
        MPI_Recv(&number, 1, MPI_INT, source, FLOOD_TAG, comm, MPI_STATUS_IGNORE);
        EXPECT(number == i, "%d for %d", number, i);
    }
}

/* The last has another tag. Returns the requests, and the numbers behind them. */
static MPI_Request *start_numbers(int count, MPI_Comm comm)
{
    MPI_Request *sends = zeroed((count + 1) * (sizeof(MPI_Request) + sizeof(int)));
    int *numbers = (int *)(sends + count + 1);
    for (int i = 0; i <= count; i++) {
        numbers[i] = i;
        sends[i] = MPI_REQUEST_NULL;
        if (rank == SENDER)
            MPI_Isend(&numbers[i], 1, MPI_INT, RECEIVER, i < count ? FLOOD_TAG : OTHER_TAG, comm,
                      &sends[i]);
    }
    return sends;
}

static void last_received_first(void)
{
    counter_t raises = counter_open("pml_tern_budget_raises");
    MPI_Request *sends = start_numbers(many(), WORLD);
    if (rank == RECEIVER) {
        MPI_Recv(&(int){0}, 1, MPI_INT, SENDER, OTHER_TAG, WORLD, MPI_STATUS_IGNORE);
        receive_numbers(SENDER, many(), WORLD);
    }
    MPI_Waitall(many() + 1, sends, MPI_STATUSES_IGNORE);
    free(sends);
    expect_raised(raises);
}

static void both_send_first(void)
{
    counter_t raises = counter_open("pml_tern_budget_raises");
    for (int i = 0; i < many(); i++)
        MPI_Send(&i, 1, MPI_INT, RECEIVER - rank, FLOOD_TAG, WORLD);
    receive_numbers(RECEIVER - rank, many(), WORLD);
    expect_raised(raises);
}

/* The receiver is never idle, since it plays ping-pong until the last message has come. Each time
 * that the budget grows it doubles, where a fixed step would grow it hundreds of times. */
static void behind_other_traffic(void)
{
    MPI_Comm flooded;
    MPI_Comm_dup(WORLD, &flooded);
    int count = 8 * many();
    counter_t raises = counter_open("pml_tern_budget_raises");
    MPI_Request *sends = start_numbers(count, flooded);
    for (int found = 0; !found; MPI_Bcast(&found, 1, MPI_INT, RECEIVER, WORLD)) {
        MPI_Barrier(WORLD);
        if (rank == RECEIVER)
            MPI_Iprobe(SENDER, OTHER_TAG, flooded, &found, MPI_STATUS_IGNORE);
    }
    if (rank == RECEIVER) {
        EXPECT(counter_read(raises) && counter_read(raises) <= 8, "%llu raises",
               counter_read(raises));
        receive_numbers(SENDER, count, flooded);
        MPI_Recv(&(int){0}, 1, MPI_INT, SENDER, OTHER_TAG, flooded, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(count + 1, sends, MPI_STATUSES_IGNORE);
    free(sends);
    MPI_Comm_free(&flooded);
}

/* The program needs no buffering, so the data above the budget can stay with the sender. */
static void long_messages_behind_the_last(void)
{
    enum { COUNT = 2000 };
    static MPI_Request sends[COUNT];
    int size = (int)number_in("FLOOD_SIZE", 40000);
    char *message = filled(size, 1), *received = zeroed(size);
    counter_t peak = counter_open("pml_tern_unexpected_peak");
    for (int i = 0; rank == SENDER && i < COUNT; i++)
        MPI_Isend(message, size, MPI_BYTE, RECEIVER, FLOOD_TAG, WORLD, &sends[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == RECEIVER && i < COUNT; i++) {
        memset(received, 0, size);
        MPI_Recv(received, size, MPI_BYTE, SENDER, FLOOD_TAG, WORLD, MPI_STATUS_IGNORE);
        EXPECT(!memcmp(received, message, size), "message %d", i);
    }
    if (rank == SENDER)
        MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE);
    EXPECT(counter_read(peak) <= 12L * MIB, "a peak of %llu", counter_read(peak));
    free(message);
    free(received);
}

/* This one does, and it finishes wherever such messages are eager. */
static void both_send_long_messages_first(void)
{
    enum { COUNT = 200, SIZE = 20000 };
    static char message[SIZE];
    for (int i = 0; i < COUNT; i++) {
        fill(message, SIZE, i);
        MPI_Send(message, SIZE, MPI_BYTE, RECEIVER - rank, FLOOD_TAG, WORLD);
    }
    for (int i = 0; i < COUNT; i++) {
        MPI_Recv(message, SIZE, MPI_BYTE, RECEIVER - rank, FLOOD_TAG, WORLD, MPI_STATUS_IGNORE);
        expect_filled(message, SIZE, i);
    }
}

/* The program is at fault, but it finishes under ob1. */
static void into_a_freed_communicator(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == RECEIVER)
        MPI_Comm_free(&comm);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == SENDER && i < many(); i++)
        MPI_Send(&i, 1, MPI_INT, RECEIVER, FLOOD_TAG, comm);
}

/* Each has a tag of its own, and the probe for the last has an index built. */
static void tiny_messages(void)
{
    int count = (int)number_in("FLOOD_COUNT", 100000);
    MPI_Barrier(WORLD);
    long before = bytes_in_status("RssAnon:");
    for (int i = 0; rank == SENDER && i < count; i++)
        MPI_Send(&(char){(char)i}, 1, MPI_BYTE, RECEIVER, i, WORLD);
    if (rank != RECEIVER)
        return;
    MPI_Probe(SENDER, count - 1, WORLD, MPI_STATUS_IGNORE);
    long each = (bytes_in_status("RssAnon:") - before) / count;
    printf("bytes for each of %d messages: %ld\n", count, each);
    EXPECT(each <= 160, "%ld bytes each", each);
    EXPECT(counter_read(counter_open("pml_tern_unexpected_messages")) >= (unsigned)count, "depth");
    for (int i = count - 1; i >= 0; i--) {
        char byte;
        MPI_Recv(&byte, 1, MPI_BYTE, SENDER, i, WORLD, MPI_STATUS_IGNORE);
        EXPECT(byte == (char)i, "message %d", i);
    }
    long kept = bytes_in_status("RssAnon:") - before;
    EXPECT(kept <= 6L * MIB, "%ld bytes were not given back", kept);
}

static void out_of_memory(void)
{
    static char message[4000];
    MPI_Barrier(WORLD);
    if (rank == RECEIVER) {
        rlim_t limit = bytes_in_status("VmSize:") + 48L * MIB;
        setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
        MPI_Recv(NULL, 0, MPI_BYTE, SENDER, OTHER_TAG, WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 100000; i++)
        MPI_Send(message, sizeof message, MPI_BYTE, RECEIVER, FLOOD_TAG, WORLD);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"slow_receiver", slow_receiver},
        {"last_received_first", last_received_first},
        {"both_send_first", both_send_first},
        {"behind_other_traffic", behind_other_traffic},
        {"long_messages_behind_the_last", long_messages_behind_the_last},
        {"both_send_long_messages_first", both_send_long_messages_first},
        {"into_a_freed_communicator", into_a_freed_communicator},
        {"tiny_messages", tiny_messages},
        {"out_of_memory", out_of_memory},
        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
