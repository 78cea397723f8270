/* Carries out a request on a reliable connection. IBV_WC_RETRY_EXC_ERR means no answer so far. */
#include "test/cards/card.h"

/* The answer takes the responder's own route, and a wrong sequence number is never accepted. */
static endpoint_t *responder_of(const endpoint_t *own)
{
    const port_t *port = port_of(own), *far = route_follow(port, &own->attr.ah_attr);
    endpoint_t *peer = endpoint_at(far, own->attr.dest_qp_num, IBV_QPT_RC);
    if (!peer || !partition_admits(peer, pkey_of(own)) || peer->attr.dest_qp_num != own->number ||
        route_follow(far, &peer->attr.ah_attr) != port ||
        (peer->attr.rq_psn ^ own->attr.sq_psn) & SEQUENCE_MASK)
        return NULL;
    RULE(peer->attr.path_mtu == own->attr.path_mtu, "the ends of a connection differ in MTU");
    return peer;
}

static enum ibv_wc_status unless_dead(bool is_done)
{
    return is_done ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR;
}

static enum ibv_wc_status reject(endpoint_t *peer, enum ibv_wc_status status)
{
    tally.remote_errors++;
    event_raise(peer,
                status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
    endpoint_fail(peer);
    return status;
}

static enum ibv_wc_status deliver(endpoint_t *peer, const request_t *request, const span_t *data)
{
    const struct ibv_send_wr *wr = &request->wr;
    RULE(receive_is_posted(peer), "a message on a connection finds no receive");
    bool has_immediate = wr->opcode != IBV_WR_SEND;
    struct ibv_wc wc = {.opcode = data ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
                        .byte_len = request->size,
                        .imm_data = has_immediate ? wr->imm_data : 0,
                        .wc_flags = has_immediate ? IBV_WC_WITH_IMM : 0};
    return unless_dead(receive_fill(peer, data, wc, wr->send_flags & IBV_SEND_SOLICITED));
}

static void *reach(const endpoint_t *peer, struct ibv_sge piece, unsigned access)
{
    return peer->attr.qp_access_flags & access ? region_find(peer->domain, piece, access) : NULL;
}

static void check_depth(const endpoint_t *own, const endpoint_t *peer)
{
    RULE(own->attr.max_rd_atomic && own->attr.max_rd_atomic <= peer->attr.max_dest_rd_atomic,
         "a read or an atomic has a depth of %u, and its responder of %u", own->attr.max_rd_atomic,
         peer->attr.max_dest_rd_atomic);
}

static enum ibv_wc_status transfer(endpoint_t *peer, const request_t *request, const span_t *local)
{
    const struct ibv_send_wr *wr = &request->wr;
    bool reads = wr->opcode == IBV_WR_RDMA_READ;
    struct ibv_sge piece = {wr->wr.rdma.remote_addr, request->size, wr->wr.rdma.rkey};
    void *base = reach(peer, piece, reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
    if (!base && request->size)
        return reject(peer, IBV_WC_REM_ACCESS_ERR);
    span_t remote = span_at(base, request->size);
    if (!(reads ? span_read : span_write)(peer, local, &remote))
        return IBV_WC_RETRY_EXC_ERR;
    return wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? deliver(peer, request, NULL) : IBV_WC_SUCCESS;
}

/* A card keeps only its own atomics apart. A word is forgotten with the region that held it. */
static void check_one_card(const endpoint_t *peer, const void *address, uint32_t key)
{
    const user_t *user = at(peer->user);
    atomic_word_t now = {(uintptr_t)address, user->process.serial, user->port, key};
    size_t count = sizeof fabric->words / sizeof *fabric->words;
    atomic_word_t *last = &fabric->words[(now.address / 8 + now.process * 131) % count];
    RULE(last->address != now.address || last->process != now.process || last->port == now.port ||
             !region_with(last->key),
         "atomics reach one word through two cards");
    *last = now;
}

static enum ibv_wc_status update(endpoint_t *peer, const request_t *request, const span_t *local)
{
    const struct ibv_send_wr *wr = &request->wr;
    uint64_t before, after;
    struct ibv_sge piece = {wr->wr.atomic.remote_addr, sizeof before, wr->wr.atomic.rkey};
    if (piece.addr % sizeof before)
        return reject(peer, IBV_WC_REM_INV_REQ_ERR);
    void *word = reach(peer, piece, IBV_ACCESS_REMOTE_ATOMIC);
    if (!word)
        return reject(peer, IBV_WC_REM_ACCESS_ERR);
    check_one_card(peer, word, piece.lkey);
    span_t remote = span_at(word, sizeof before), old = span_at(&before, sizeof before),
           new = span_at(&after, sizeof after);
    if (!span_read(peer, &old, &remote))
        return IBV_WC_RETRY_EXC_ERR;
    bool adds = wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    after = adds ? before + wr->wr.atomic.compare_add : wr->wr.atomic.swap;
    if ((adds || before == wr->wr.atomic.compare_add) && !span_write(peer, &new, &remote))
        return IBV_WC_RETRY_EXC_ERR;
    span_scatter(local, (const char *)&before);
    return IBV_WC_SUCCESS;
}

enum ibv_wc_status connected_perform(queue_pair_t *pair, request_t *request)
{
    span_t local = request_span(pair, request);
    endpoint_t *own = pair->shared, *peer = responder_of(own);
    if (!peer)
        return IBV_WC_RETRY_EXC_ERR;
    enum ibv_wc_status status;
    switch (request->wr.opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
        status = deliver(peer, request, &local);
        break;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        status = transfer(peer, request, &local);
        break;
    default:
        check_depth(own, peer);
        status =
            (request->wr.opcode == IBV_WR_RDMA_READ ? transfer : update)(peer, request, &local);
    }
    if (status == IBV_WC_SUCCESS) {
        own->attr.sq_psn = peer->attr.rq_psn = (own->attr.sq_psn + 1) & SEQUENCE_MASK;
        tally.bytes[CONTEXT_OF(&pair->verbs)->card] += request->size;
    }
    return status;
}
