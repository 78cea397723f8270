/* Buffered sends from the buffer of the process, of a session and of a communicator. */
#include <unistd.h>

#include "test/support/pair.h"

/* A message of this size stays in the buffer until it is received. */
enum { SIZE = 3000017, ROOM = SIZE + MPI_BSEND_OVERHEAD, DELAY_MICROSECONDS = 100000 };

typedef enum { PROCESS, SESSION, COMMUNICATOR, OWNERS } owner_t;

static MPI_Session session;
static MPI_Comm comm;

static void begin(void)
{
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
}

static void end(void)
{
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

static void attach(owner_t owner, void *buffer, int size)
{
    if (owner == PROCESS)
        MPI_Buffer_attach(buffer, size);
    else if (owner == SESSION)
        MPI_Session_attach_buffer(session, buffer, size);
    else
        MPI_Comm_attach_buffer(comm, buffer, size);
}

static void *detach(owner_t owner)
{
    void *buffer;
    int size;
    if (owner == PROCESS)
        MPI_Buffer_detach(&buffer, &size);
    else if (owner == SESSION)
        MPI_Session_detach_buffer(session, &buffer, &size);
    else
        MPI_Comm_detach_buffer(comm, &buffer, &size);
    return buffer;
}

/* A message that was still in the buffer would arrive as zeros. */
static void detach_and_wipe(owner_t owner, void *buffer)
{
    EXPECT(detach(owner) == buffer, "the buffer of owner %d", owner);
    explicit_bzero(buffer, ROOM);
    free(buffer);
}

static void flush(owner_t owner)
{
    if (owner == PROCESS)
        MPI_Buffer_flush();
    else if (owner == SESSION)
        MPI_Session_flush_buffer(session);
    else
        MPI_Comm_flush_buffer(comm);
}

static void iflush_and_wait(owner_t owner)
{
    MPI_Request request;
    if (owner == PROCESS)
        MPI_Buffer_iflush(&request);
    else if (owner == SESSION)
        MPI_Session_iflush_buffer(session, &request);
    else
        MPI_Comm_iflush_buffer(comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The tag is the seed too. */
static int send_buffered(int tag, MPI_Comm on)
{
    void *message = filled(SIZE, tag);
    int result = MPI_Bsend(message, SIZE, MPI_BYTE, RECEIVER, tag, on);
    explicit_bzero(message, SIZE);
    free(message);
    return result;
}

static void receive(int tag)
{
    void *message = zeroed(SIZE);
    MPI_Recv(message, SIZE, MPI_BYTE, SENDER, tag, comm, MPI_STATUS_IGNORE);
    expect_filled(message, SIZE, tag);
    free(message);
}

static bool holds_message(const void *buffer, int tag)
{
    unsigned char start[64];
    fill(start, sizeof start, tag);
    return memmem(buffer, ROOM, start, sizeof start);
}

/* Each owner's buffer outranks the ones before it. Those still hold a message when it is attached,
 * and must get their own room back. */
static void precedence(void)
{
    void *buffers[OWNERS] = {0};
    begin();
    for (owner_t owner = 0; rank == SENDER && owner < OWNERS; owner++) {
        attach(owner, buffers[owner] = zeroed(ROOM), ROOM);
        send_buffered((int)owner, comm);
        EXPECT(holds_message(buffers[owner], (int)owner), "a copy with owner %d", owner);
    }
    MPI_Barrier(WORLD);
    for (owner_t owner = 0; owner < OWNERS; owner++)
        if (rank == SENDER)
            detach_and_wipe(owner, buffers[owner]);
        else
            receive((int)owner);
    end();
}

/* Neither a session's buffer nor a communicator's serves MPI_COMM_WORLD, and a full one does not
 * borrow from the next. */
static void no_room(void)
{
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    void *of_session = zeroed(ROOM), *of_comm = zeroed(ROOM);
    attach(SESSION, of_session, ROOM);
    attach(COMMUNICATOR, of_comm, ROOM);
    if (rank == SENDER) {
        EXPECT(error_class(send_buffered(1, WORLD)) == MPI_ERR_BUFFER, "no buffer for the world");
        EXPECT(send_buffered(2, comm) == MPI_SUCCESS, "room for one");
        EXPECT(error_class(send_buffered(3, comm)) == MPI_ERR_BUFFER, "no room for two");
    }
    MPI_Barrier(WORLD);
    if (rank == RECEIVER)
        receive(2);
    detach_and_wipe(COMMUNICATOR, of_comm);
    detach_and_wipe(SESSION, of_session);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    end();
}

/* There is room for one message and the receiver is late, so each send needs the wait before it. */
static void flushes(void)
{
    begin();
    for (owner_t owner = 0; owner < OWNERS; owner++) {
        for (int tag = 1; rank == RECEIVER && tag <= 3; tag++) {
            usleep(DELAY_MICROSECONDS);
            receive(tag);
        }
        if (rank != SENDER)
            continue;
        void *buffer = zeroed(ROOM);
        attach(owner, buffer, ROOM);
        send_buffered(1, comm);
        flush(owner);
        send_buffered(2, comm);
        iflush_and_wait(owner);
        send_buffered(3, comm);
        detach_and_wipe(owner, buffer);
    }
    end();
}

static void automatic(void)
{
    enum { MESSAGES = 5 };
    begin();
    for (owner_t owner = 0; owner < OWNERS; owner++) {
        attach(owner, MPI_BUFFER_AUTOMATIC, 0);
        for (int tag = 0; rank == SENDER && tag < MESSAGES; tag++)
            send_buffered(tag, comm);
        MPI_Barrier(WORLD);
        for (int tag = MESSAGES - 1; rank == RECEIVER && tag >= 0; tag--)
            receive(tag);
        EXPECT(detach(owner) == MPI_BUFFER_AUTOMATIC, "the buffer of owner %d", owner);
    }
    end();
}

/* The two requests are complete before anything is received. */
static void nonblocking_and_persistent(void)
{
    begin();
    attach(COMMUNICATOR, MPI_BUFFER_AUTOMATIC, 0);
    if (rank == SENDER) {
        void *first = filled(SIZE, 1), *second = filled(SIZE, 2);
        MPI_Request requests[2];
        MPI_Ibsend(first, SIZE, MPI_BYTE, RECEIVER, 1, comm, &requests[0]);
        MPI_Bsend_init(second, SIZE, MPI_BYTE, RECEIVER, 2, comm, &requests[1]);
        MPI_Start(&requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Request_free(&requests[1]);
        free(first);
        free(second);
    }
    MPI_Barrier(WORLD);
    if (rank == RECEIVER) {
        receive(1);
        receive(2);
    }
    detach(COMMUNICATOR);
    end();
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"precedence", precedence},
                                        {"no_room", no_room},
                                        {"flushes", flushes},
                                        {"automatic", automatic},
                                        {"nonblocking_and_persistent", nonblocking_and_persistent},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
