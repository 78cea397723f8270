/* What workers share, how operations complete, and what a communicator costs. */
#include <sys/mman.h>

#include "pml/engine/operation.h"
#include "pml/engine/peers.h"
#include "pml/protocol/communicator.h"
#include "test/support/two_workers.h"

static const size_t sizes[] = {8, MEDIUM_LIMIT, MEDIUM_LIMIT + 1, ZERO_COPY_FROM};

static void exchange_all_sizes(int side)
{
    for (size_t i = 0; i < TERN_COUNT_OF(sizes); i++)
        for (int variant = 0; variant < 4; variant++)
            exchange(side + variant % 2, sizes[i], variant / 2);
}

static void for_each_lock(int side, void (*call)(tern_lock_t *))
{
    tern_context_t *context = tern_context_of(&sides[side]);
    tern_worker_t *worker = context->worker;
    tern_lock_t *locks[] = {&context->lock,         &worker->lock,           &worker->running,
                            &worker->peers_lock,    &worker->store.lock,     &worker->ids.lock,
                            &worker->requests.lock, &worker->items.lock,     &worker->deferral_lock,
                            worker->peers->lock,    &worker->peers->own_lock};
    for (size_t i = 0; i < TERN_COUNT_OF(locks); i++)
        call(locks[i]);
}

/* A lock that the other sides needed too would keep them waiting until the alarm. */
TEST(traffic_takes_no_lock_that_another_communicator_takes)
{
    assert_true(tern_threaded());
    exchange_all_sizes(0);
    for_each_lock(0, tern_lock_acquire);
    for_each_lock(1, tern_lock_acquire);
    exchange_all_sizes(2);
    wire.room = 1;
    wire.fails_rdma = true;
    exchange_all_sizes(2);
    for_each_lock(0, tern_lock_release);
    for_each_lock(1, tern_lock_release);
}

typedef struct recorded {
    tern_operation_t super;
    int blocked_steps, parts, steps, completions, status;
} recorded_t;

static tern_step_t record_step(tern_operation_t *operation)
{
    recorded_t *recorded = (recorded_t *)operation;
    if (recorded->steps++ < recorded->blocked_steps)
        return TERN_STEP_BLOCKED;
    for (int i = 0; i < recorded->parts; i++)
        tern_operation_begin_part(operation);
    return TERN_STEP_DONE;
}

static void record_completion(tern_operation_t *operation, int status)
{
    ((recorded_t *)operation)->completions++;
    ((recorded_t *)operation)->status = status;
}

static void queue(recorded_t *recorded, int side, tern_queue_t queue)
{
    tern_peer_t *peer = tern_peer_behind(tern_comm_peer_of(&sides[side], 1));
    tern_operation_construct(&recorded->super, peer, record_step, record_completion);
    tern_operation_queue(&recorded->super, queue);
}

TEST(an_operation_completes_with_its_last_part_and_the_status_of_one_that_failed)
{
    recorded_t recorded = {.parts = 3};
    queue(&recorded, 0, TERN_QUEUE_ORDERED);
    poll_until_idle();
    tern_operation_end_part(&recorded.super, OPAL_SUCCESS);
    tern_operation_end_part(&recorded.super, OPAL_ERR_UNREACH);
    assert_int_equal(recorded.completions, 0);
    tern_operation_end_part(&recorded.super, OPAL_SUCCESS);
    assert_int_equal(recorded.completions, 1);
    assert_int_equal(recorded.status, OPAL_ERR_UNREACH);
}

TEST(a_blocked_operation_holds_up_its_own_peer_and_no_other_worker)
{
    recorded_t blocked = {.blocked_steps = INT_MAX}, behind = {0}, bulk = {0}, elsewhere = {0};
    queue(&bulk, 0, TERN_QUEUE_BULK);
    queue(&blocked, 0, TERN_QUEUE_ORDERED);
    queue(&behind, 0, TERN_QUEUE_ORDERED);
    queue(&elsewhere, 2, TERN_QUEUE_ORDERED);
    poll_until_idle();
    assert_int_equal(behind.steps + bulk.steps, 0);
    assert_int_equal(elsewhere.completions, 1);
    blocked.blocked_steps = 0;
    poll_until_idle();
    assert_int_equal(blocked.completions + behind.completions + bulk.completions, 3);
    assert_false(tern_engine_is_busy());
}

TEST(a_session_inherits_nothing_from_the_one_before)
{
    static char buffer[ZERO_COPY_FROM];
    finish(start_send(0, buffer, 8, 0));
    assert_int_equal(finish(start_receive(1, buffer, 4, 0)).MPI_ERROR, MPI_ERR_TRUNCATE);
    finish(start_send(0, buffer, MEDIUM_LIMIT, 0));
    start_send(0, buffer, sizeof buffer, 0);
    poll_until_idle();
    wire.room = 0;
    start_send(0, buffer, 8, 0);
    assert_true(tern_engine.failures && tern_engine.unanswered_sends && tern_stores_used() &&
                tern_engine_is_busy());

    stop_pml();
    start_pml();
    assert_false(tern_engine.failures || tern_engine.unanswered_sends || tern_stores_used() ||
                 tern_engine_is_busy());
    int is_found;
    tern_iprobe(0, MPI_ANY_TAG, &sides[1], &is_found, MPI_STATUS_IGNORE);
    assert_false(is_found);
    exchange_all_sizes(0);
}

/* It asks for one page at a time, because beneath an emulator the kernel's pages may be smaller. */
static size_t resident_pages(void *memory, size_t size)
{
    size_t count = 0;
    for (size_t at = 0; at < size; at += (size_t)getpagesize()) {
        unsigned char state;
        assert_int_equal(mincore((char *)memory + at, 1, &state), 0);
        count += state & 1;
    }
    return count;
}

TEST(a_duplicate_of_a_huge_communicator_touches_nothing_of_each_member)
{
    enum { MEMBERS = 100000, SIZE = MEMBERS * sizeof(void *) };
    ompi_group_t group = *sides[0].c_local_group;
    group.grp_proc_count = MEMBERS;
    group.grp_proc_pointers =
        mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < MEMBERS; i++)
        group.grp_proc_pointers[i] = ompi_proc_local();
    ompi_communicator_t parent = sides[0];
    parent.c_local_group = parent.c_remote_group = &group;
    parent.TERN_HOST_COMM_INDEX = 2000;
    ompi_communicator_t duplicate = parent;
    duplicate.TERN_HOST_COMM_INDEX++;

    tern_communicator_add(&parent);
    assert_int_equal(mprotect(group.grp_proc_pointers, SIZE, PROT_NONE), 0);
    tern_communicator_add(&duplicate);
    assert_int_equal(resident_pages(tern_context_of(&duplicate)->peers, SIZE), 0);
    tern_communicator_delete(&duplicate);
    tern_communicator_delete(&parent);
    munmap(group.grp_proc_pointers, SIZE);
}

RUN_CASES(PML_CASE(traffic_takes_no_lock_that_another_communicator_takes),
          PML_CASE(an_operation_completes_with_its_last_part_and_the_status_of_one_that_failed),
          PML_CASE(a_blocked_operation_holds_up_its_own_peer_and_no_other_worker),
          PML_CASE(a_session_inherits_nothing_from_the_one_before),
          PML_CASE(a_duplicate_of_a_huge_communicator_touches_nothing_of_each_member))
