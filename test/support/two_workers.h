/* Runs the PML in one process, with no mpirun. Each side is one rank of a communicator of two, on a
 * worker of its own, and a test transport joins them. Nothing arrives except in a poll.
 *
 * A test calls the PML's entries with the sides' communicators. MPI itself runs on ob1, for its
 * datatypes and processes. */
#pragma once

#include "pml/api/calls.h"
#include "test/support/unit.h"

/* The sides 0 and 1 talk to each other, and so do 2 and 3. An even side has rank 0. */
enum { SIDES = 4 };
extern ompi_communicator_t sides[SIDES];

/* These are the transport's attributes. */
enum { EAGER_LIMIT = 256, MEDIUM_LIMIT = 2048, FRAGMENT_SIZE = 1024, ZERO_COPY_FROM = 8192 };

extern struct wire {
    size_t room; /* for so many packets and transfers at once */
    bool is_paused, fails_rdma;
    char trace[1024]; /* what has been sent, such as "rendezvous ack fragment*3" */
} wire;

/* Starts the PML with its default settings, except for those that the test has put into
 * tern_settings before its first message. */
void start_pml(void);
void stop_pml(void);

/* Polls until nothing is left to do. */
void poll_until_idle(void);

/* These use contiguous bytes. The caller frees the request, or has finish do so. */
ompi_request_t *start_send(int side, const void *buffer, size_t size, int tag);
ompi_request_t *start_receive(int side, void *buffer, size_t size, int tag);

/* Polls until the request is complete, and returns its status. */
ompi_status_public_t finish(ompi_request_t *request);

/* Sends a message from this side to the other, and checks its bytes. */
void exchange(int side, size_t size, bool is_expected);

int set_up_pml(void **state);
int tear_down_pml(void **state);
#define PML_CASE(name) cmocka_unit_test_setup_teardown(name, set_up_pml, tear_down_pml)
