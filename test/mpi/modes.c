/* Standard, synchronous, buffered and ready sends: blocking, nonblocking and persistent. */
#include "test/support/pair.h"

typedef enum send_mode { STANDARD, SYNCHRONOUS, BUFFERED, READY, MODES } send_mode_t;
typedef enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } form_t;

static const struct {
    __typeof__(MPI_Send) *blocking;
    __typeof__(MPI_Isend) *nonblocking, *persistent;
} calls[MODES] = {{MPI_Send, MPI_Isend, MPI_Send_init},
                  {MPI_Ssend, MPI_Issend, MPI_Ssend_init},
                  {MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
                  {MPI_Rsend, MPI_Irsend, MPI_Rsend_init}};

static unsigned char from[SOME_SIZES_MOST], to[SOME_SIZES_MOST];

static void attach(void)
{
    static char space[4 * SOME_SIZES_MOST];
    MPI_Buffer_attach(space, sizeof space);
}

static void detach(void)
{
    void *space;
    int size;
    MPI_Buffer_detach(&space, &size);
}

static void start_send(send_mode_t mode, form_t form, int size, MPI_Request *request)
{
    if (form == BLOCKING)
        calls[mode].blocking(from, size, MPI_BYTE, RECEIVER, 1, WORLD);
    else if (form == NONBLOCKING)
        calls[mode].nonblocking(from, size, MPI_BYTE, RECEIVER, 1, WORLD, request);
    else if (*request == MPI_REQUEST_NULL)
        calls[mode].persistent(from, size, MPI_BYTE, RECEIVER, 1, WORLD, request);
    if (form == PERSISTENT)
        MPI_Start(request);
}

/* Twice, so that the persistent requests are restarted with other data. */
static void send_twice(send_mode_t mode, form_t form, arrival_t arrival, int size)
{
    static uint64_t seed;
    MPI_Request send = MPI_REQUEST_NULL, receive;
    MPI_Recv_init(to, size, MPI_BYTE, SENDER, 1, WORLD, &receive);
    for (int round = 0; round < 2; round++) {
        seed++;
        if (rank == RECEIVER && arrival == EXPECTED)
            MPI_Start(&receive);
        MPI_Barrier(WORLD);
        if (rank == SENDER) {
            fill(from, size, seed);
            start_send(mode, form, size, &send);
        }
        if (rank == RECEIVER && arrival == UNEXPECTED) {
            MPI_Probe(SENDER, 1, WORLD, MPI_STATUS_IGNORE);
            MPI_Startall(1, &receive);
        }
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        memset(from, 0, size); /* A completed send no longer reads it. */
        if (rank == RECEIVER) {
            MPI_Status status;
            MPI_Wait(&receive, &status);
            expect_status(&status, SENDER, 1, size);
            expect_filled(to, size, seed);
        }
    }
    MPI_Request_free(&receive);
    if (send != MPI_REQUEST_NULL)
        MPI_Request_free(&send);
}

static void every_mode(void)
{
    attach();
    for (send_mode_t mode = 0; mode < MODES; mode++)
        for (form_t form = 0; form < FORMS; form++)
            for (int i = 0; i < COUNT_OF(SOME_SIZES); i++) {
                send_twice(mode, form, EXPECTED, SOME_SIZES[i]);
                bool may_deadlock = ranks == 1 && form == BLOCKING && mode != BUFFERED;
                if (mode != READY && !may_deadlock)
                    send_twice(mode, form, UNEXPECTED, SOME_SIZES[i]);
            }
    detach();
}

/* Before its receive is posted, a synchronous send never completes and a buffered one always. */
static void completion_without_receive(send_mode_t mode)
{
    for (form_t form = NONBLOCKING; form < FORMS; form++)
        for (int i = 0; i < COUNT_OF(SOME_SIZES); i++) {
            MPI_Request send = MPI_REQUEST_NULL;
            fill(from, SOME_SIZES[i], i);
            if (rank == SENDER)
                start_send(mode, form, SOME_SIZES[i], &send);
            if (rank == RECEIVER)
                MPI_Probe(SENDER, 1, WORLD, MPI_STATUS_IGNORE);
            MPI_Barrier(WORLD);
            int done = 0;
            if (mode == BUFFERED) {
                MPI_Wait(&send, MPI_STATUS_IGNORE);
                memset(from, 0, SOME_SIZES[i]);
            } else if (rank == SENDER) {
                MPI_Test(&send, &done, MPI_STATUS_IGNORE);
            }
            EXPECT(!done, "a synchronous send of %d bytes", SOME_SIZES[i]);
            MPI_Barrier(WORLD);
            if (rank == RECEIVER) {
                MPI_Recv(to, sizeof to, MPI_BYTE, SENDER, 1, WORLD, MPI_STATUS_IGNORE);
                expect_filled(to, SOME_SIZES[i], i);
            }
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            if (send != MPI_REQUEST_NULL)
                MPI_Request_free(&send);
        }
}

static void synchronous_waits(void)
{
    completion_without_receive(SYNCHRONOUS);
}

static void buffered_is_local(void)
{
    attach();
    completion_without_receive(BUFFERED);
    detach();
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"every_mode", every_mode},
                                        {"synchronous_waits", synchronous_waits},
                                        {"buffered_is_local", buffered_is_local},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
