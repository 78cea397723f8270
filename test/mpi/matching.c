/* Which receive or probe gets which message. */
#include <limits.h>
#include <unistd.h>

#include "test/support/pair.h"

static int source_in(int pattern)
{
    return pattern & 1 ? MPI_ANY_SOURCE : SENDER;
}

static int tag_in(int pattern, int tag)
{
    return pattern & 2 ? MPI_ANY_TAG : tag;
}

typedef enum probe { PROBE, IPROBE, MPROBE, IMPROBE, PROBES } probe_t;

static void probe_and_receive(probe_t probe, int pattern, int size)
{
    int source = source_in(pattern), tag = tag_in(pattern, 5), found = 0;
    MPI_Status status;
    MPI_Message message;
    if (probe == PROBE)
        MPI_Probe(source, tag, WORLD, &status);
    if (probe == MPROBE)
        MPI_Mprobe(source, tag, WORLD, &message, &status);
    while (probe == IPROBE && !found)
        MPI_Iprobe(source, tag, WORLD, &found, &status);
    while (probe == IMPROBE && !found)
        MPI_Improbe(source, tag, WORLD, &found, &message, &status);
    expect_status(&status, SENDER, 5, size);
    MPI_Iprobe(MPI_ANY_SOURCE, 6, WORLD, &found, &status);
    EXPECT(!found, "no message has this tag");
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
    EXPECT(found == (probe < MPROBE), "only a matched probe takes its message: %d", probe);

    void *to = zeroed(size);
    if (probe == MPROBE) {
        MPI_Mrecv(to, size, MPI_BYTE, &message, &status);
    } else if (probe == IMPROBE) {
        MPI_Request request;
        MPI_Imrecv(to, size, MPI_BYTE, &message, &request);
        MPI_Wait(&request, &status);
    } else {
        MPI_Recv(to, size, MPI_BYTE, source, tag, WORLD, &status);
    }
    EXPECT(probe < MPROBE || message == MPI_MESSAGE_NULL, "the handle is used up");
    expect_status(&status, SENDER, 5, size);
    expect_filled(to, size, size);
    free(to);
}

static void probes(void)
{
    for (int i = 0; i < COUNT_OF(SOME_SIZES); i++) {
        void *from = filled(SOME_SIZES[i], SOME_SIZES[i]);
        for (probe_t probe = 0; probe < PROBES; probe++)
            for (int pattern = 0; pattern < 4; pattern++) {
                MPI_Request send = MPI_REQUEST_NULL;
                if (rank == SENDER) {
                    usleep(1000); /* The probe has to poll for it. */
                    MPI_Isend(from, SOME_SIZES[i], MPI_BYTE, RECEIVER, 5, WORLD, &send);
                }
                if (rank == RECEIVER)
                    probe_and_receive(probe, pattern, SOME_SIZES[i]);
                MPI_Wait(&send, MPI_STATUS_IGNORE);
                MPI_Barrier(WORLD);
            }
        free(from);
    }
}

static bool cancel_and_wait(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void cancel(void)
{
    for (int pattern = 0; pattern < 4; pattern++) {
        int lost = 0, got = 0, source = source_in(pattern), tag = tag_in(pattern, 1);
        MPI_Request plain, persistent;
        MPI_Irecv(&lost, 1, MPI_INT, source, tag, WORLD, &plain);
        MPI_Recv_init(&got, 1, MPI_INT, source, tag, WORLD, &persistent);
        MPI_Start(&persistent);
        EXPECT(cancel_and_wait(&persistent) && cancel_and_wait(&plain), "pattern %d", pattern);
        MPI_Start(&persistent);
        MPI_Barrier(WORLD);
        if (rank == SENDER)
            MPI_Ssend(&(int){42}, 1, MPI_INT, RECEIVER, 1, WORLD);
        MPI_Barrier(WORLD);
        EXPECT(cancel_and_wait(&persistent) == (rank != RECEIVER), "a matched receive stays");
        EXPECT(!lost && got == (rank == RECEIVER ? 42 : 0), "%d and %d", lost, got);
        MPI_Request_free(&persistent);
    }
}

/* All have one tag, so receive n gets message n whatever its pattern and the message's protocol. */
static void in_order(MPI_Comm comm, int tag, int allowed_wildcards)
{
    enum { MESSAGES = 28 };
    for (arrival_t arrival = 0; arrival < ARRIVALS; arrival++) {
        MPI_Request sends[MESSAGES], receives[MESSAGES];
        void *from[MESSAGES], *to[MESSAGES];
        int sizes[MESSAGES];
        for (int i = 0; i < MESSAGES; i++) {
            sizes[i] = SOME_SIZES[i * 3 % COUNT_OF(SOME_SIZES)];
            from[i] = filled(sizes[i], i);
            to[i] = zeroed(SOME_SIZES_MOST);
        }
        for (int turn = 0; turn < 2; turn++) {
            bool receiving = (turn == 0) == (arrival == EXPECTED);
            for (int i = 0; i < MESSAGES; i++) {
                int pattern = (3 * i + i / 4) & allowed_wildcards;
                if (receiving && rank == RECEIVER)
                    MPI_Irecv(to[i], SOME_SIZES_MOST, MPI_BYTE, source_in(pattern),
                              tag_in(pattern, tag), comm, &receives[i]);
                if (!receiving && rank == SENDER)
                    MPI_Isend(from[i], sizes[i], MPI_BYTE, RECEIVER, tag, comm, &sends[i]);
            }
            MPI_Barrier(comm);
        }
        for (int i = MESSAGES - 1; i >= 0; i--) {
            if (rank == RECEIVER) {
                MPI_Status status;
                MPI_Wait(&receives[i], &status);
                expect_status(&status, SENDER, tag, sizes[i]);
                expect_filled(to[i], sizes[i], i);
            }
            if (rank == SENDER)
                MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
            free(from[i]);
            free(to[i]);
        }
    }
}

static void wildcards(void)
{
    in_order(WORLD, 0, 3);
}

static void picks_by_tag(void)
{
    enum { TAGS = 3000 };
    static int values[TAGS];
    static MPI_Request sends[TAGS];
    for (int tag = 0; rank == SENDER && tag < TAGS; tag++) {
        values[tag] = tag;
        MPI_Isend(&values[tag], 1, MPI_INT, RECEIVER, tag << 16, WORLD, &sends[tag]);
    }
    /* The odd ones by name and backwards; the wildcard then finds the rest in order. */
    for (int i = 0; rank == RECEIVER && i < TAGS; i++) {
        int got, wanted = i < TAGS / 2 ? TAGS - 1 - 2 * i : 2 * i - TAGS;
        MPI_Recv(&got, 1, MPI_INT, source_in(i), wanted % 2 ? wanted << 16 : MPI_ANY_TAG, WORLD,
                 MPI_STATUS_IGNORE);
        EXPECT(got == wanted, "%d instead of %d", got, wanted);
    }
    if (rank == SENDER)
        MPI_Waitall(TAGS, sends, MPI_STATUSES_IGNORE);
}

static void largest_tag(void)
{
    int *bound, found;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    EXPECT(found && *bound == INT_MAX, "MPI_TAG_UB");
    in_order(WORLD, *bound, 3);
}

/* tern keeps the order even where overtaking is allowed. */
static void assertions(void)
{
    static const struct {
        const char *key;
        int allowed_wildcards;
    } promises[] = {{"mpi_assert_no_any_source", 2},
                    {"mpi_assert_no_any_tag", 1},
                    {"mpi_assert_allow_overtaking", 3}};
    for (int i = 0; i < COUNT_OF(promises); i++) {
        MPI_Info info;
        MPI_Comm comm;
        MPI_Info_create(&info);
        MPI_Info_set(info, promises[i].key, "true");
        MPI_Comm_dup_with_info(WORLD, info, &comm);
        MPI_Info_free(&info);
        char value[16];
        int found;
        MPI_Comm_get_info(comm, &info);
#if MPI_VERSION >= 4
        MPI_Info_get_string(info, promises[i].key, &(int){sizeof value}, value, &found);
#else
        MPI_Info_get(info, promises[i].key, sizeof value - 1, value, &found);
#endif
        EXPECT(found && !strcmp(value, "true"), "%s", promises[i].key);
        MPI_Info_free(&info);
        in_order(comm, 7, promises[i].allowed_wildcards);
        MPI_Comm_free(&comm);
    }
}

static int length_of(int number)
{
    return number % 1000 == 999 ? 50000 : number % 100 == 50 ? 4000 : 1 + number % 7;
}

static void numbered(void)
{
    enum { MESSAGES = 200000, LONGEST = 50000 };
    static int numbers[MESSAGES + LONGEST], got[LONGEST];
    static MPI_Request sends[MESSAGES];
    for (int i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = i;
    for (int i = 0; rank == SENDER && i < MESSAGES; i++)
        MPI_Isend(&numbers[i], length_of(i), MPI_INT, RECEIVER, 0, WORLD, &sends[i]);
    if (rank == RECEIVER)
        usleep(200000);
    for (int i = 0; rank == RECEIVER && i < MESSAGES; i++) {
        MPI_Recv(got, LONGEST, MPI_INT, SENDER, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT(!memcmp(got, &numbers[i], length_of(i) * sizeof *got), "%d at %d", got[0], i);
    }
    if (rank == SENDER)
        MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"probes", probes},           {"cancel", cancel},
        {"wildcards", wildcards},     {"picks_by_tag", picks_by_tag},
        {"largest_tag", largest_tag}, {"assertions", assertions},
        {"numbered", numbered},       {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
