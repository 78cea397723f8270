/* Checks that the stand-in reports what a card would, in the case that its argument names. */
#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "test/cards/rig.h"

static bool is_readable(int descriptor, int milliseconds)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, milliseconds) == 1;
}

static enum ibv_event_type next_event(const end_t *end)
{
    struct ibv_async_event event;
    CHECK(is_readable(end->context->async_fd, 0) && !ibv_get_async_event(end->context, &event));
    ibv_ack_async_event(&event);
    return event.event_type;
}

static enum ibv_wc_status status_of(enum ibv_wr_opcode opcode)
{
    perform(opcode, 8);
    return await(&a).status;
}

static void messages(void)
{
    join_both(IBV_QPT_RC);
    post_receives(&b, 2, 16);
    char text[] = "onetwosix";
    struct ibv_send_wr *first = prepare(&a, &b, IBV_WR_RDMA_WRITE_WITH_IMM, 5);
    struct ibv_sge pieces[] = {
        {(uintptr_t)text + 6, 3, 0}, {(uintptr_t)text, 3, 0}, {(uintptr_t)text + 3, 4, 0}};
    first->next = &(struct ibv_send_wr){.wr_id = 2,
                                        .sg_list = pieces,
                                        .num_sge = 3,
                                        .opcode = IBV_WR_SEND,
                                        .send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED};
    first->send_flags = 0;
    first->imm_data = 77;
    memcpy(a.memory, "word", 5);
    post(&a);
    memset(text, 0, sizeof text);
    CHECK(await(&a).wr_id == 2 && is_quiet(&a));
    struct ibv_wc wc = await(&b);
    CHECK(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.imm_data == 77 && wc.byte_len == 5);
    wc = await(&b);
    CHECK(wc.opcode == IBV_WC_RECV && wc.wr_id == 1 && wc.byte_len == 10 && wc.qp_num == b.number);
    CHECK(!strcmp(b.memory, "word") && !strcmp(b.memory + 16, "sixonetwos"));
}

static void late_reading(void)
{
    join_both(IBV_QPT_RC);
    perform(IBV_WR_RDMA_WRITE, 1);
    a.memory[0] = 1;
    CHECK(!await(&a).status && b.memory[0] == 1);
}

/* The peer is another process, which makes no call until its channel wakes it, and then dies. */
static pid_t start_sleeper(void)
{
    int up[2], down[2];
    CHECK(!pipe(up) && !pipe(down));
    pid_t child = fork();
    end_t *own = child ? &a : &b, *peer = child ? &b : &a;
    end_open(own, false);
    end_add_pair(own, IBV_QPT_RC);
    CHECK(write(child ? down[1] : up[1], own, sizeof *own) == sizeof *own);
    CHECK(read(child ? up[0] : down[0], peer, sizeof *peer) == sizeof *peer);
    end_start(own, peer);
    if (child) {
        CHECK(read(up[0], &(char){0}, 1) == 1);
        return child;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    post_receives(&b, 1, 8);
    ibv_req_notify_cq(b.cq, 0);
    CHECK(write(up[1], "", 1) == 1);
    CHECK(is_readable(b.channel->fd, 10000) && await(&b).byte_len == 8);
    raise(SIGKILL);
    return 0;
}

static uint64_t atomic(enum ibv_wr_opcode opcode, uint64_t compare_add, uint64_t swap)
{
    struct ibv_send_wr *wr = prepare(&a, &b, opcode, 8);
    wr->wr.atomic.compare_add = compare_add;
    wr->wr.atomic.swap = swap;
    post(&a);
    CHECK(!await(&a).status);
    return *(uint64_t *)a.memory;
}

/* The card has two queue pairs. */
static void sleeping_and_dead_peer(void)
{
    pid_t child = start_sleeper();
    CHECK(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0) == 0);
    CHECK(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 4, 8) == 5);
    CHECK(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 5, 9) == 5);
    CHECK(!status_of(IBV_WR_RDMA_READ) && *(uint64_t *)a.memory == 9);
    struct ibv_qp_init_attr shape = shape_of(&a, IBV_QPT_RC);
    CHECK(!ibv_create_qp(a.pd, &shape) && errno == ENOMEM);
    int status;
    CHECK(!status_of(IBV_WR_SEND) && waitpid(child, &status, 0) == child && status == SIGKILL);
    CHECK(status_of(IBV_WR_RDMA_READ) == IBV_WC_RETRY_EXC_ERR);
    CHECK(ibv_create_qp(a.pd, &shape));
}

static void expect_silence(void)
{
    post_receives(&a, 1, 8);
    prepare(&a, &b, IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
    post(&a);
    post(&a);
    CHECK(await(&a).status == IBV_WC_RETRY_EXC_ERR);
    CHECK(await(&a).status == IBV_WC_WR_FLUSH_ERR && await(&a).status == IBV_WC_WR_FLUSH_ERR);
    struct ibv_qp_attr attr;
    CHECK(!ibv_query_qp(a.qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}));
    CHECK(attr.qp_state == IBV_QPS_ERR && is_quiet(&a));
}

/* On InfiniBand the other's LID and number lead the first end to itself. */
static void unreachable(void)
{
    open_both(IBV_QPT_RC);
    a.attr.sq_psn = b.attr.rq_psn = 1;
    end_start(&a, &b);
    end_start(&b, &a);
    expect_silence();
}

/* The heir has the number of the destroyed pair, but expects other packets. */
static void destroyed_peer(void)
{
    join_both(IBV_QPT_RC);
    uint32_t number = b.number;
    post_receives(&b, 1, 8);
    CHECK(!status_of(IBV_WR_SEND) && !ibv_destroy_qp(b.qp) && is_quiet(&b));
    end_add_pair(&b, IBV_QPT_RC);
    end_start(&b, &a);
    CHECK(b.number == number);
    expect_silence();
}

static void late_peer(void)
{
    open_both(IBV_QPT_RC);
    end_start(&a, &b);
    perform(IBV_WR_RDMA_WRITE, 8);
    CHECK(is_quiet(&a));
    end_start(&b, &a);
    CHECK(!await(&a).status);
}

static void remote_errors(void)
{
    enum { OTHER_DOMAIN, NO_RIGHT, OUTSIDE, STALE, MISALIGNED };
    for (int fault = OTHER_DOMAIN; fault <= MISALIGNED; fault++) {
        join_both(IBV_QPT_RC);
        if (fault == OTHER_DOMAIN)
            b.key = ibv_reg_mr(ibv_alloc_pd(b.context), b.memory, 8, ALL_RIGHTS)->rkey;
        if (fault == NO_RIGHT)
            b.key = ibv_reg_mr(b.pd, b.memory, 8, IBV_ACCESS_REMOTE_READ)->rkey;
        if (fault == STALE)
            CHECK(!ibv_dereg_mr(b.mr) && ibv_reg_mr(b.pd, b.memory, 8, ALL_RIGHTS));
        b.memory += fault == OUTSIDE ? MEMORY_SIZE - 7 : fault == MISALIGNED;
        if (fault == MISALIGNED)
            CHECK(status_of(IBV_WR_ATOMIC_FETCH_AND_ADD) == IBV_WC_REM_INV_REQ_ERR);
        else
            CHECK(status_of(IBV_WR_RDMA_WRITE) == IBV_WC_REM_ACCESS_ERR);
        CHECK(next_event(&b) ==
              (fault == MISALIGNED ? IBV_EVENT_QP_REQ_ERR : IBV_EVENT_QP_ACCESS_ERR));
    }
}

static void shared_receives(void)
{
    end_open(&a, false);
    end_open(&b, false);
    add_srq(&b);
    post_receives(&b, 2, 8);
    for (uint64_t i = 0; i < 2; i++) {
        end_add_pair(&a, IBV_QPT_RC);
        end_add_pair(&b, IBV_QPT_RC);
        end_start(&a, &b);
        end_start(&b, &a);
        CHECK(!status_of(IBV_WR_SEND));
        struct ibv_wc wc = await(&b);
        CHECK(wc.wr_id == i && wc.qp_num == b.number && !end_move(&b, IBV_QPS_ERR, IBV_QP_STATE));
        CHECK(next_event(&b) == IBV_EVENT_QP_LAST_WQE_REACHED && is_quiet(&b));
    }
}

static void arming(void)
{
    join_both(IBV_QPT_RC);
    post_receives(&b, 3, 8);
    CHECK(!status_of(IBV_WR_SEND) && !ibv_req_notify_cq(b.cq, 0) && !is_readable(b.channel->fd, 0));
    struct ibv_cq *cq;
    void *context;
    CHECK(!status_of(IBV_WR_SEND) && is_readable(b.channel->fd, 0));
    CHECK(!ibv_get_cq_event(b.channel, &cq, &context) && cq == b.cq && context == &b);
    CHECK(!status_of(IBV_WR_SEND) && !is_readable(b.channel->fd, 0));
}

static void datagram(void)
{
    join_both(IBV_QPT_UD);
    CHECK(!status_of(IBV_WR_SEND) && is_quiet(&b));
    post_receives(&b, 1, 48);
    request.wr.wr.ud.remote_qkey++;
    post(&a);
    CHECK(!await(&a).status && is_quiet(&b));
    memcpy(a.memory, "payload", 8);
    CHECK(!status_of(IBV_WR_SEND));
    struct ibv_wc wc = await(&b);
    CHECK(wc.byte_len == 48 && wc.src_qp == a.number && wc.slid == a.route.dlid);
    CHECK(!strcmp(b.memory + 40, "payload") && !(wc.wc_flags & IBV_WC_GRH) == !a.route.is_global);
    CHECK(!a.route.is_global || !memcmp(b.memory + 32, a.route.grh.dgid.raw + 12, 4));
}

static void slow_completion(void)
{
    join_both(IBV_QPT_UD);
    post_receives(&b, 2, 48);
    ibv_req_notify_cq(a.cq, 0);
    perform(IBV_WR_SEND, 8);
    perform(IBV_WR_SEND, 8);
    CHECK(!is_quiet(&b) && !is_quiet(&b) && is_quiet(&a) && is_readable(a.channel->fd, 10000));
}

/* This and the next print the numbers of the datagrams that arrive. */
static void stream(void)
{
    join_both(IBV_QPT_UD);
    prepare(&a, &b, IBV_WR_SEND_WITH_IMM, 8);
    post_receives(&b, DEPTH, 48);
    for (unsigned i = 0; i <= 200; i++) {
        request.wr.imm_data = i;
        if (i < 200) {
            post(&a);
            await(&a);
        } else {
            usleep(200000);
        }
        for (struct ibv_wc wc; ibv_poll_cq(b.cq, 1, &wc); post_receives(&b, 1, 48))
            printf("arrived %u\n", wc.imm_data);
    }
}

static int bound_socket(const end_t *end, struct sockaddr_in *address)
{
    int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET};
    memcpy(&address->sin_addr, end->route.grh.dgid.raw + 12, 4);
    CHECK(ntohl(address->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET);
    CHECK(!bind(descriptor, (struct sockaddr *)address, sizeof *address));
    CHECK(!getsockname(descriptor, (struct sockaddr *)address, &(socklen_t){sizeof *address}));
    return descriptor;
}

static void udp_stream(void)
{
    open_both(IBV_QPT_RC);
    struct sockaddr_in from, to;
    int sender = bound_socket(&a, &from), receiver = bound_socket(&b, &to);
    for (unsigned i = 0; i <= 200; i++) {
        if (i < 200)
            CHECK(sendto(sender, &i, sizeof i, 0, (struct sockaddr *)&to, sizeof to) == sizeof i);
        else
            usleep(200000);
        for (unsigned number; read(receiver, &number, sizeof number) > 0;)
            printf("arrived %u\n", number);
    }
}

/* The table is 0x7fff, 0x8001, 0x0001, 0x8002. */
static void partitions(void)
{
    static const struct {
        uint16_t first, second;
        bool meet;
    } pairs[] = {{0, 0, false}, {1, 1, true},  {1, 2, true}, {2, 1, true},
                 {2, 2, false}, {1, 3, false}, {4, 4, false}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        open_both(IBV_QPT_RC);
        a.attr.pkey_index = pairs[i].first;
        b.attr.pkey_index = pairs[i].second;
        end_start(&a, &b);
        end_start(&b, &a);
        CHECK(status_of(IBV_WR_RDMA_WRITE) == (pairs[i].meet ? 0 : IBV_WC_RETRY_EXC_ERR));
    }
    __be16 key;
    CHECK(!ibv_query_pkey(a.context, 1, 3, &key) && key == htons(0x8002));
    CHECK(ibv_get_pkey_index(a.context, 1, htons(1)) == 2);
    CHECK(ibv_get_pkey_index(a.context, 1, htons(2)) == -1);
}

static void arp(void)
{
    open_both(IBV_QPT_RC);
    CHECK(!ibv_create_ah(a.pd, &b.route) && errno == ETIMEDOUT && !ibv_create_ah(a.pd, &b.route));
    end_aim(&a, &b);
    CHECK(end_move(&a, IBV_QPS_RTR, TO_RTR) == ETIMEDOUT);
    bool is_resolved = ibv_create_ah(a.pd, &b.route) && !end_move(&a, IBV_QPS_RTR, TO_RTR);
    puts(is_resolved ? "resolved" : "never");
}

/* The limits are two pages beyond the end's own memory, and one address handle. */
static void exhaustion(void)
{
    size_t two_pages = 2 * (size_t)getpagesize();
    end_open(&a, false);
    CHECK(!ibv_reg_mr(a.pd, a.memory + 1, two_pages, 0) && errno == ENOMEM);
    struct ibv_mr *mr = ibv_reg_mr(a.pd, a.memory, two_pages, IBV_ACCESS_RELAXED_ORDERING);
    CHECK(mr && !ibv_dereg_mr(mr) && !mprotect(a.memory, MEMORY_SIZE, PROT_READ));
    CHECK(!ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
    CHECK(ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_REMOTE_READ));
    struct ibv_ah *ah = ibv_create_ah(a.pd, &a.route);
    CHECK(ah && !ibv_create_ah(a.pd, &a.route) && errno == ENOMEM);
    CHECK(!ibv_destroy_ah(ah) && ibv_create_ah(a.pd, &a.route));
    CHECK(ibv_fork_init() == EINVAL && ibv_is_fork_initialized() == IBV_FORK_DISABLED);
}

static void few_regions(void)
{
    end_open(&a, false);
    CHECK(!ibv_reg_mr(a.pd, a.memory, 8, 0) && errno == ENOMEM);
    CHECK(!ibv_dereg_mr(a.mr) && ibv_reg_mr(a.pd, a.memory, 8, 0));
}

static bool makes(struct ibv_qp_init_attr shape)
{
    struct ibv_qp *qp = ibv_create_qp(a.pd, &shape);
    return qp && !ibv_destroy_qp(qp);
}

/* Prints what it finds out by trying. */
static void limits(void)
{
    end_open(&a, false);
    struct ibv_device_attr device;
    CHECK(!ibv_query_device(a.context, &device));
    CHECK(!ibv_create_cq(a.context, device.max_cqe + 1, NULL, NULL, 0) && errno == EINVAL);
    struct ibv_qp_init_attr shape = shape_of(&a, IBV_QPT_RC);
    for (; makes(shape); shape.cap.max_inline_data++)
        ;
    uint32_t most_inline = --shape.cap.max_inline_data;
    shape.cap.max_send_sge = device.max_sge;
    shape.cap.max_send_wr = device.max_qp_wr;
    CHECK(makes(shape) && ++shape.cap.max_send_sge && !makes(shape));
    CHECK(shape.cap.max_send_sge-- && ++shape.cap.max_send_wr && !makes(shape));
    struct ibv_srq_init_attr srq = {.attr = {device.max_srq_wr + 1, 1, 0}};
    while (srq.attr.max_wr && !ibv_create_srq(a.pd, &srq))
        srq.attr.max_wr--;
    printf("%s inline %u, srq %u of %d, ud %d\n", ibv_get_device_name(a.context->device),
           most_inline, srq.attr.max_wr, device.max_srq_wr, makes(shape_of(&a, IBV_QPT_UD)));
}

/* The second request meets the change. */
static void change(void)
{
    join_both(IBV_QPT_RC);
    CHECK(!status_of(IBV_WR_RDMA_WRITE) && !is_readable(b.context->async_fd, 0));
    CHECK(status_of(IBV_WR_RDMA_WRITE) == IBV_WC_RETRY_EXC_ERR);
    puts(ibv_event_type_str(next_event(&b)));
    join_both(IBV_QPT_RC);
    puts(status_of(IBV_WR_RDMA_WRITE) ? "cut off" : "reached anew");
}

typedef struct test_case {
    const char *name;
    void (*run)(void);
} test_case_t;

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

int main(int argc, char **argv)
{
    // clang-format off
    static const test_case_t cases[] = {
        CASE(messages), CASE(late_reading), CASE(sleeping_and_dead_peer), CASE(unreachable),
        CASE(destroyed_peer), CASE(late_peer), CASE(remote_errors), CASE(shared_receives),
        CASE(arming), CASE(datagram), CASE(slow_completion), CASE(stream), CASE(udp_stream),
        CASE(partitions), CASE(arp), CASE(exhaustion), CASE(few_regions), CASE(limits),
        CASE(change), {0}};
    // clang-format on
    CHECK(argc == 2);
    const test_case_t *found = cases;
    while (found->name && strcmp(found->name, argv[1]) != 0)
        found++;
    CHECK(found->name);
    found->run();
    return 0;
}
