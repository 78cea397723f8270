/* The proofs of a handshake. Their key is the one that the accepting process has published, which
 * only its own job and those connected to it can read. The key itself never travels. */
#pragma once

#include "btl/tcp/wire.h"
#include "util/siphash.h"

typedef enum { TERN_TCP_HELLO, TERN_TCP_ANSWER, TERN_TCP_CONFIRMATION } tern_tcp_step_t;

/* The later steps cover both sides' nonces, so a recording of them is of no use. */
static inline uint64_t tern_tcp_proof(const uint64_t key[2], tern_tcp_step_t step,
                                      const tern_tcp_hello_t *hello,
                                      const tern_tcp_answer_t *answer)
{
    uint64_t words[] = {step,
                        (uint64_t)hello->speed << 32 | hello->order,
                        hello->from,
                        hello->to,
                        hello->nonce,
                        answer ? answer->verdict : 0,
                        answer ? answer->nonce : 0};
    return tern_siphash(key, words, sizeof words / sizeof *words);
}
