/* SipHash-2-4, by Aumasson and Bernstein: a hash that only the holder of a key can compute. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t tern_rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void tern_sip_rounds(uint64_t v[4], int rounds)
{
    while (rounds--) {
        v[0] += v[1], v[2] += v[3];
        v[1] = tern_rotate(v[1], 13) ^ v[0], v[3] = tern_rotate(v[3], 16) ^ v[2];
        v[0] = tern_rotate(v[0], 32) + v[3], v[2] += v[1];
        v[1] = tern_rotate(v[1], 17) ^ v[2], v[3] = tern_rotate(v[3], 21) ^ v[0];
        v[2] = tern_rotate(v[2], 32);
    }
}

/* The message is whole words. */
static inline uint64_t tern_siphash(const uint64_t key[2], const uint64_t *words, size_t count)
{
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                     key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
    for (size_t i = 0; i <= count; i++) {
        uint64_t word = i < count ? words[i] : (uint64_t)count * 8 << 56;
        v[3] ^= word;
        tern_sip_rounds(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    tern_sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
