/* A send that is cancelled ends, and its message is either cancelled or delivered. */
#include "test/support/pair.h"

typedef enum { STANDARD, SYNCHRONOUS, PERSISTENT, STRIDED, BUFFERED, WAYS } way_t;

static MPI_Request start(way_t way, const void *data, int size, MPI_Comm comm)
{
    MPI_Request request;
    if (way == PERSISTENT) {
        MPI_Ssend_init(data, size, MPI_BYTE, RECEIVER, 1, comm, &request);
        MPI_Start(&request);
    } else if (way == STRIDED) {
        MPI_Datatype every_other;
        MPI_Type_vector(size / 2, 1, 2, MPI_BYTE, &every_other);
        MPI_Type_commit(&every_other);
        MPI_Issend(data, 1, every_other, RECEIVER, 1, comm, &request);
        MPI_Type_free(&every_other);
    } else {
        (way == STANDARD      ? MPI_Isend
         : way == SYNCHRONOUS ? MPI_Issend
                              : MPI_Ibsend)(data, size, MPI_BYTE, RECEIVER, 1, comm, &request);
    }
    return request;
}

static int was_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    if (*request != MPI_REQUEST_NULL)
        MPI_Request_free(request);
    return cancelled;
}

/* A message of another size follows on the same tag, and shows which of the two came first. */
static bool cancel_one(way_t way, int size, bool is_posted)
{
    enum { FOLLOWER = 5 };
    static unsigned char from[SOME_SIZES_MOST], to[SOME_SIZES_MOST];
    fill(from, size, size);
    MPI_Request receive, follower = MPI_REQUEST_NULL;
    MPI_Status status;
    int cancelled = 0;
    if (rank == RECEIVER && is_posted)
        MPI_Irecv(to, sizeof to, MPI_BYTE, SENDER, 1, WORLD, &receive);
    MPI_Barrier(WORLD);
    if (rank == SENDER) {
        MPI_Request send = start(way, from, size, WORLD);
        MPI_Cancel(&send);
        MPI_Cancel(&send);
        cancelled = was_cancelled(&send);
        MPI_Isend("next", FOLLOWER, MPI_BYTE, RECEIVER, 1, WORLD, &follower);
    }
    MPI_Bcast(&cancelled, 1, MPI_INT, SENDER, WORLD);
    if (rank == RECEIVER) {
        if (!is_posted)
            MPI_Irecv(to, sizeof to, MPI_BYTE, SENDER, 1, WORLD, &receive);
        MPI_Wait(&receive, &status);
        if (!cancelled) {
            expect_status(&status, SENDER, 1, way == STRIDED ? size / 2 : size);
            expect_filled(to, way == STRIDED ? 0 : size, size);
            MPI_Recv(to, sizeof to, MPI_BYTE, SENDER, 1, WORLD, &status);
        }
        expect_status(&status, SENDER, 1, FOLLOWER);
    }
    MPI_Wait(&follower, MPI_STATUS_IGNORE);
    return cancelled;
}

static void every_way(void)
{
    int room = 2 * SOME_SIZES_MOST + 1000;
    void *attached = zeroed(room);
    MPI_Buffer_attach(attached, room);
    for (way_t way = 0; way < WAYS; way++) {
        for (int i = 0; i < COUNT_OF(SOME_SIZES); i++) {
            bool must_be = way != STANDARD && way != BUFFERED;
            EXPECT(cancel_one(way, SOME_SIZES[i], false) || !must_be, "way %d, size %d", way, i);
            EXPECT(!cancel_one(way, SOME_SIZES[i], true), "matched: way %d, size %d", way, i);
        }
    }
    MPI_Buffer_detach(&attached, &room);
    free(attached);
}

/* Every third of many with one tag, from the newest down. The others keep their order. */
static void some_of_many(void)
{
    enum { COUNT = 600 };
    int numbers[COUNT];
    MPI_Request sends[COUNT];
    for (int i = 0; i < COUNT; i++) {
        numbers[i] = i;
        sends[i] =
            rank == SENDER ? start(SYNCHRONOUS, &numbers[i], sizeof(int), WORLD) : MPI_REQUEST_NULL;
    }
    for (int i = COUNT - 3; rank == SENDER && i >= 0; i -= 3)
        MPI_Cancel(&sends[i]);
    for (int i = 0; rank == SENDER && i < COUNT; i += 3)
        EXPECT(was_cancelled(&sends[i]), "send %d", i);
    MPI_Barrier(WORLD);
    for (int i = 0, number; rank == RECEIVER && i < COUNT; i++) {
        if (i % 3 == 0)
            continue;
        MPI_Recv(&number, 1, MPI_INT, SENDER, 1, WORLD, MPI_STATUS_IGNORE);
        EXPECT(number == i, "%d for %d", number, i);
    }
    MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE);
}

/* One message arrives before the receiver frees its communicator, and one after. */
static void receiver_has_freed(void)
{
    MPI_Comm comm;
    MPI_Request sends[2];
    MPI_Comm_dup(WORLD, &comm);
    if (rank == SENDER)
        sends[0] = start(SYNCHRONOUS, "one", 4, comm);
    if (rank == RECEIVER)
        MPI_Probe(SENDER, 1, comm, MPI_STATUS_IGNORE);
    if (rank != SENDER)
        MPI_Comm_free(&comm);
    MPI_Barrier(WORLD);
    if (rank == SENDER) {
        sends[1] = start(SYNCHRONOUS, "two", 4, comm);
        for (int i = 0; i < 2; i++) {
            MPI_Cancel(&sends[i]);
            EXPECT(was_cancelled(&sends[i]), "send %d", i);
        }
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"every_way", every_way},
                                        {"some_of_many", some_of_many},
                                        {"receiver_has_freed", receiver_has_freed},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
