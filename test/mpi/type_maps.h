/* Random derived datatypes, each with a list of its elements' places that owes nothing to MPI. */
#pragma once

#include "test/support/pair.h"

typedef struct type_map {
    MPI_Datatype type;
    size_t count;
    MPI_Aint *offsets; /* in the order of packing; none is negative, and no two elements overlap */
    MPI_Aint extent;
} type_map_t;

static inline size_t random_below(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (*seed >> 33) % bound;
}

static inline void type_map_free(type_map_t *map)
{
    MPI_Type_free(&map->type);
    free(map->offsets);
}

/* Blocks of the inner type, evenly spaced or in any order. Gaps are multiples of `unit`. */
static inline type_map_t type_map_around(type_map_t inner, size_t unit, uint64_t *seed)
{
    enum { MOST_BLOCKS = 6 };
    int blocks = 1 + (int)random_below(seed, MOST_BLOCKS), lengths[MOST_BLOCKS];
    MPI_Aint places[MOST_BLOCKS], end = 0, gap = 0;
    bool is_even = random_below(seed, 2), is_backwards = !is_even && random_below(seed, 2);
    for (int i = 0, length = 0; i < blocks; i++) {
        if (!i || !is_even) {
            length = 1 + (int)random_below(seed, 3);
            gap = (MPI_Aint)(random_below(seed, 4) * unit);
        }
        int at = is_backwards ? blocks - 1 - i : i;
        lengths[at] = length;
        places[at] = end;
        end += length * inner.extent + gap;
    }
    type_map_t map = {.extent = end,
                      .offsets = zeroed(inner.count * 3 * MOST_BLOCKS * sizeof(MPI_Aint))};
    for (int i = 0; i < blocks; i++)
        for (size_t k = 0; k < lengths[i] * inner.count; k++)
            map.offsets[map.count++] = places[i] + (MPI_Aint)(k / inner.count) * inner.extent +
                                       inner.offsets[k % inner.count];
    MPI_Datatype bare;
    if (is_even)
        MPI_Type_create_hvector(blocks, lengths[0], end / blocks, inner.type, &bare);
    else
        MPI_Type_create_hindexed(blocks, lengths, places, inner.type, &bare);
    MPI_Type_create_resized(bare, 0, end, &map.type);
    MPI_Type_free(&bare);
    type_map_free(&inner);
    return map;
}

static inline type_map_t type_map_random(MPI_Datatype element, size_t unit, uint64_t seed)
{
    MPI_Aint lower;
    type_map_t map = {.count = 1, .offsets = zeroed(sizeof(MPI_Aint))};
    MPI_Type_get_extent(element, &lower, &map.extent);
    MPI_Type_dup(element, &map.type);
    random_below(&seed, 2);
    for (size_t depth = random_below(&seed, 4); depth; depth--)
        map = type_map_around(map, unit, &seed);
    MPI_Type_commit(&map.type);
    return map;
}

/* Where element `index` of an array of this type lies. */
static inline size_t type_map_place(const type_map_t *map, size_t index)
{
    return index / map->count * map->extent + map->offsets[index % map->count];
}
