/* Receives that are too small. */
#include "test/support/pair.h"

/* With a stride of 2 the receive has a derived type. All that follows the room is a guard. */
static void cut_short(int size, int room, int stride, arrival_t arrival)
{
    size_t span = 2 * (size_t)size + 64;
    unsigned char *from = filled(size, size), *to = zeroed(span);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_BYTE, 0, stride, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Status status;
    int result =
        transfer((side_t){from, size, MPI_BYTE}, (side_t){to, room, spaced}, arrival, &status);
    if (rank == RECEIVER) {
        EXPECT(error_class(result) == MPI_ERR_TRUNCATE, "%d for %d bytes in %d", result, size,
               room);
        EXPECT(status.MPI_SOURCE == SENDER && status.MPI_TAG == 1, "the envelope");
        for (size_t i = 0; i < span; i++) {
            bool is_data = i % stride == 0 && i / stride < (size_t)room;
            EXPECT(to[i] == (is_data ? from[i / stride] : 0), "byte %zu: %d in %d, stride %d", i,
                   size, room, stride);
        }
    }
    MPI_Type_free(&spaced);
    free(from);
    free(to);
}

static void too_small(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 1; i < COUNT_OF(SOME_SIZES); i++)
        for (arrival_t arrival = 0; arrival < ARRIVALS; arrival++) {
            const int size = SOME_SIZES[i], rooms[] = {0, 1, size / 2, size - 1};
            for (int j = 0; j < COUNT_OF(rooms); j++) {
                cut_short(size, rooms[j], 1, arrival);
                cut_short(size, rooms[j], 2, arrival);
            }
            transfer_and_check(size, arrival);
        }
}

static void matched_and_persistent(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 1; i < COUNT_OF(SOME_SIZES); i++) {
        const int size = SOME_SIZES[i], room = size / 2;
        unsigned char *from = filled(size, i), *to = zeroed(size);
        MPI_Request sends[3], receive;
        for (int j = 0; rank == SENDER && j < 3; j++)
            MPI_Issend(from, j < 2 ? size : room, MPI_BYTE, RECEIVER, 1, WORLD, &sends[j]);
        if (rank == RECEIVER) {
            MPI_Message message;
            MPI_Mprobe(SENDER, 1, WORLD, &message, MPI_STATUS_IGNORE);
            int result = MPI_Mrecv(to, room, MPI_BYTE, &message, MPI_STATUS_IGNORE);
            EXPECT(error_class(result) == MPI_ERR_TRUNCATE, "MPI_Mrecv gave %d", result);
            for (int j = 0; j < 2; j++) {
                MPI_Recv_init(to, room, MPI_BYTE, SENDER, 1, WORLD, &receive);
                MPI_Start(&receive);
                result = MPI_Wait(&receive, MPI_STATUS_IGNORE);
                EXPECT(error_class(result) == (j ? MPI_SUCCESS : MPI_ERR_TRUNCATE), "%d", result);
                if (receive != MPI_REQUEST_NULL) /* Open MPI may free one that failed. */
                    MPI_Request_free(&receive);
            }
            expect_filled(to, room, i);
            expect_zeros(to + room, size - room);
        }
        if (rank == SENDER)
            EXPECT(MPI_Waitall(3, sends, MPI_STATUSES_IGNORE) == MPI_SUCCESS, "the sends");
        free(from);
        free(to);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"too_small", too_small}, {"matched_and_persistent", matched_and_persistent}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
