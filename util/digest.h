/* Hashes that stand for an identity. Unlike tern_hash, which only spreads keys over a table, they
 * may be added up: sums over different sets agree only by chance. */
#pragma once

#include <stdint.h>

/* This is the finalizer of SplitMix64. Each bit of the input changes half of the output's. */
static inline uint64_t tern_mix(uint64_t word)
{
    word += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

/* This is the digest of a set of words. All zeros is that of the empty set. */
typedef struct tern_digest {
    uint64_t first, second;
} tern_digest_t;

static inline void tern_digest_add(tern_digest_t *set, uint64_t member)
{
    set->first += tern_mix(member);
    set->second += tern_mix(tern_mix(member));
}

/* Adds a whole set as one member. */
static inline void tern_digest_add_set(tern_digest_t *set, tern_digest_t member)
{
    set->first += tern_mix(member.first);
    set->second += tern_mix(member.second);
}
