/* Pairs of random layouts, against their type maps and not against the host's own packing. */
#include "test/mpi/type_maps.h"

static void transfer_between(const type_map_t *sent, const type_map_t *received, size_t element,
                             size_t bytes, uint64_t seed)
{
    size_t count = bytes / element / sent->count + 1, elements = count * sent->count;
    size_t room = elements / received->count + 1, span = room * received->extent;
    unsigned char *from = filled(count * sent->extent, seed);
    unsigned char *got = zeroed(span), *wanted = zeroed(span);
    for (size_t i = 0; i < elements; i++)
        memcpy(wanted + type_map_place(received, i), from + type_map_place(sent, i), element);
    transfer((side_t){from, (int)count, sent->type}, (side_t){got, (int)room, received->type},
             seed % ARRIVALS, MPI_STATUS_IGNORE);
    EXPECT(rank != RECEIVER || !memcmp(got, wanted, span), "%zu elements of %zu bytes, seed %llu",
           elements, element, (unsigned long long)seed);
    free(from);
    free(got);
    free(wanted);
}

/* Open MPI 5.0.7 packs elements of 16 bytes wrongly if their distance is no multiple of that. */
static void random_type_maps(void)
{
    const MPI_Datatype elements[] = {MPI_CHAR,
                                     MPI_INT,
                                     MPI_DOUBLE,
                                     MPI_LONG_DOUBLE,
                                     MPI_C_DOUBLE_COMPLEX,
                                     MPI_C_LONG_DOUBLE_COMPLEX};
    for (uint64_t round = 0, seed = number_in("TERN_TEST_SEED", 1); round < 180; round++) {
        MPI_Datatype element = elements[round % COUNT_OF(elements)];
        int size;
        MPI_Type_size(element, &size);
        size_t unit = (size_t)1 << random_below(&seed, 5);
        type_map_t sent = type_map_random(element, unit, seed),
                   received = type_map_random(element, unit, ~seed);
        transfer_between(&sent, &received, size, random_below(&seed, 64 << round % 13), seed);
        type_map_free(&sent);
        type_map_free(&received);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"random_type_maps", random_type_maps}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
