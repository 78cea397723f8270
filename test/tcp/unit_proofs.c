/* The keyed hash is SipHash, and a proof depends on all that it is to vouch for. */
#include "btl/tcp/proof.h"
#include "test/support/unit.h"

/* The key and the messages are the bytes 0, 1, 2 and so on, as in the vectors of its authors. */
TEST(published_vectors)
{
    const uint64_t counting[] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    assert_int_equal(tern_siphash(counting, counting, 0), 0x726fdb47dd0e0e31);
    assert_int_equal(tern_siphash(counting, counting, 1), 0x93f5f5799a932462);
    assert_int_equal(tern_siphash(counting, counting, 2), 0x3f2acc7f57c29bdb);
}

TEST(every_field_counts)
{
    uint64_t key[2] = {random_word(), random_word()};
    tern_tcp_hello_t hello = {0};
    tern_tcp_answer_t answer = {0};
    uint64_t proof = tern_tcp_proof(key, TERN_TCP_ANSWER, &hello, &answer);
    assert_int_not_equal(tern_tcp_proof(key, TERN_TCP_HELLO, &hello, &answer), proof);
    assert_int_not_equal(tern_tcp_proof(key, TERN_TCP_CONFIRMATION, &hello, &answer), proof);
    void *fields[] = {&key[0],   &key[1],      &hello.speed,    &hello.order, &hello.from,
                      &hello.to, &hello.nonce, &answer.verdict, &answer.nonce};
    for (size_t i = 0; i < TERN_COUNT_OF(fields); i++) {
        *(char *)fields[i] = (char)~*(char *)fields[i];
        assert_int_not_equal(tern_tcp_proof(key, TERN_TCP_ANSWER, &hello, &answer), proof);
        *(char *)fields[i] = (char)~*(char *)fields[i];
    }
}

RUN_CASES(CASE(published_vectors), CASE(every_field_counts))
