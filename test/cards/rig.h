/* Queue pairs and what they need, for the programs that test the stand-in itself. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEPTH = 4,
    INLINE = 32,
    QKEY = 7,
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC,
    TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    TO_RTS = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
             IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
    MEMORY_SIZE = 1 << 18, /* four of the largest pages */
};

typedef struct end {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    char *memory;
    uint32_t number, key;
    struct ibv_ah_attr route; /* that leads here */
    struct ibv_qp_attr attr;  /* with which it is started */
} end_t;

typedef struct request {
    struct ibv_send_wr wr;
    struct ibv_sge pieces[4];
} request_t;

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __LINE__))

/* Two ends, on the first and the last card, and a request from the first to the second. */
extern end_t a, b;
extern request_t request;

_Noreturn void check_failed(const char *condition, int line);
void end_open(end_t *end, bool on_last_card);
struct ibv_qp_init_attr shape_of(const end_t *end, enum ibv_qp_type type);
void end_add_pair(end_t *end, enum ibv_qp_type type);
int end_move(end_t *end, enum ibv_qp_state state, int mask);
void end_aim(end_t *end, const end_t *peer);
void end_start(end_t *end, const end_t *peer);
void end_close(end_t *end);
void open_both(enum ibv_qp_type type);
void join_both(enum ibv_qp_type type);
void add_srq(end_t *end);

struct ibv_send_wr *prepare(const end_t *from, const end_t *to, enum ibv_wr_opcode opcode,
                            uint32_t size);
void post(const end_t *from);
void perform(enum ibv_wr_opcode opcode, uint32_t size);
void post_receives(const end_t *end, int count, uint32_t size);
struct ibv_wc await(const end_t *end);
bool is_quiet(const end_t *end);
