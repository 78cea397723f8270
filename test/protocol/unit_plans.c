/* The plans of datatypes, against MPI_Pack and MPI_Unpack, and their memory. */
#include "test/support/two_workers.h"

enum { MOST_BLOCKS = 60, MOST_BYTES = 200000 };

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

static size_t size_of(MPI_Datatype type)
{
    return type->super.size;
}

static MPI_Datatype with_extent(MPI_Datatype bare, MPI_Aint extent)
{
    MPI_Datatype type;
    MPI_Type_create_resized(bare, 0, extent, &type);
    MPI_Type_free(&bare);
    return type;
}

/* Its fields overlap nowhere, lie in any order, and are aligned to `unit`. */
static MPI_Datatype random_record(size_t unit)
{
    const MPI_Datatype elements[] = {MPI_BYTE, MPI_SHORT, MPI_INT, MPI_DOUBLE};
    int count = 1 + (int)random_below(5), lengths[5];
    MPI_Aint places[5], end = 0;
    MPI_Datatype types[5], bare;
    uint32_t *order = shuffled(count);
    for (int i = 0; i < count; i++) {
        types[order[i]] = elements[unit > 1 ? random_below(4) : 0];
        lengths[order[i]] = 1 + (int)random_below((size_t)1 << random_below(7));
        places[order[i]] = end;
        end += (MPI_Aint)(tern_round_up(lengths[order[i]] * size_of(types[order[i]]), unit) +
                          random_below(3) * unit);
    }
    free(order);
    MPI_Type_create_struct(count, lengths, places, types, &bare);
    return with_extent(bare, end);
}

static MPI_Datatype random_around(MPI_Datatype inner, size_t unit)
{
    int most = (int)tern_min(MOST_BLOCKS, tern_max(MOST_BYTES / 8 / extent_of(inner), 1));
    int count = 1 + (int)random_below(most), length = 1 + (int)random_below(3);
    int lengths[MOST_BLOCKS], places[MOST_BLOCKS], end = 0;
    bool is_even = random_below(2);
    for (int i = 0; i < count; i++) {
        lengths[i] = is_even ? length : (int)random_below(4) + !i;
        places[i] = end;
        end += lengths[i] + (int)random_below(3);
    }
    MPI_Datatype type, other;
    switch (random_below(5)) {
    case 0:
        MPI_Type_vector(count, length, length + (int)random_below(3), inner, &type);
        break;
    case 1:
        MPI_Type_indexed(count, lengths, places, inner, &type);
        type = with_extent(type, end * extent_of(inner));
        break;
    case 2:
        MPI_Type_create_subarray(2, (int[]){count + 1, 4}, (int[]){count, length},
                                 (int[]){(int)random_below(2), (int)random_below(2)},
                                 random_below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, inner, &type);
        break;
    case 3:
        MPI_Type_contiguous(count, inner, &type);
        break;
    default:
        other = random_record(unit);
        MPI_Type_create_struct(2, (int[]){count, length},
                               (MPI_Aint[]){length * extent_of(other), 0},
                               (MPI_Datatype[]){inner, other}, &type);
        type = with_extent(type, length * extent_of(other) + count * extent_of(inner));
        MPI_Type_free(&other);
    }
    MPI_Type_free(&inner);
    return type;
}

static MPI_Datatype random_type(void)
{
    size_t unit = random_below(2) ? 8 : 1;
    MPI_Datatype type = random_record(unit);
    for (size_t depth = random_below(4); depth; depth--)
        type = random_around(type, unit);
    MPI_Type_commit(&type);
    return type;
}

static char *random_bytes(size_t size)
{
    char *bytes = tern_malloc(size + 8);
    for (size_t at = 0; at < size; at += 8)
        memcpy(bytes + at, &(uint64_t){random_word()}, 8);
    return bytes;
}

static size_t fragment_size(size_t size)
{
    return tern_max(1 + random_below((size_t)1 << random_below(17)), size / 4000);
}

static void check_pack(MPI_Datatype type, int count)
{
    size_t size = count * size_of(type), piece = fragment_size(size);
    char *memory = random_bytes(count * extent_of(type));
    char *wanted = random_bytes(size), *got = random_bytes(size);
    MPI_Pack(memory, count, type, wanted, (int)size, &(int){0}, MPI_COMM_SELF);
    tern_buffer_t buffer;
    tern_buffer_construct(&buffer, memory, count, type);
    for (size_t at = 0; at < size; at += piece)
        tern_buffer_pack(&buffer, at, got + at, tern_min(piece, size - at));
    tern_buffer_destruct(&buffer);
    assert_true(!memcmp(got, wanted, size));
    free(memory);
    free(wanted);
    free(got);
}

static void check_unpack(MPI_Datatype type, int count)
{
    size_t size = count * size_of(type), span = count * extent_of(type);
    size_t piece = fragment_size(size), pieces = (size + piece - 1) / piece;
    char *packed = random_bytes(size), *wanted = tern_calloc(span, 1), *got = tern_calloc(span, 1);
    MPI_Unpack(packed, (int)size, &(int){0}, wanted, count, type, MPI_COMM_SELF);
    uint32_t *order = shuffled(pieces);
    tern_buffer_t buffer;
    tern_buffer_construct(&buffer, got, count, type);
    for (size_t i = 0; i < pieces; i++) {
        size_t at = order[i] * piece;
        tern_buffer_unpack(&buffer, at, packed + at, tern_min(piece, size - at));
    }
    tern_buffer_destruct(&buffer);
    assert_true(!memcmp(got, wanted, span));
    free(order);
    free(packed);
    free(wanted);
    free(got);
}

TEST(random_nested_types_agree_with_the_host_in_fragments_of_any_size)
{
    enum { ROUNDS = 1500 };
    int64_t compiled = tern_plans_compiled;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Datatype type = random_type();
        for (int use = 0; use < 2; use++) {
            size_t most = tern_max(MOST_BYTES / extent_of(type) >> random_below(10), 1);
            check_pack(type, 1 + (int)random_below(most));
            check_unpack(type, 1 + (int)random_below(most));
        }
        MPI_Type_free(&type);
        assert_int_equal(tern_plans_bytes, 0);
    }
    assert_in_range(tern_plans_compiled - compiled, ROUNDS * 3 / 4, ROUNDS);
}

static MPI_Datatype cube(int side)
{
    MPI_Datatype type;
    MPI_Type_create_subarray(5, (int[]){side + 1, side + 1, 7, 7, 3}, (int[]){side, side, 6, 6, 2},
                             (int[]){0, 0, 0, 0, 0}, MPI_ORDER_C, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

TEST(a_type_whose_plan_would_be_too_large_does_without)
{
    MPI_Datatype small = cube(20), large = cube(100);
    check_pack(large, 1);
    check_unpack(large, 1);
    assert_int_equal(tern_plans_bytes, 0);
    check_pack(small, 8);
    assert_in_range(tern_plans_bytes, 1, 256 << 10);
    MPI_Type_free(&small);
    MPI_Type_free(&large);
}

TEST(all_plans_together_are_bounded)
{
    enum { TYPES = 900 };
    static MPI_Datatype types[TYPES];
    for (int i = 0; i < TYPES; i++) {
        tern_buffer_t buffer;
        tern_buffer_construct(&buffer, NULL, 1, types[i] = cube(30));
        tern_buffer_destruct(&buffer);
    }
    assert_in_range(tern_plans_bytes, 63 << 20, (64 << 20) + 1024);
    check_pack(types[TYPES - 1], 1);
    for (int i = 0; i < TYPES; i++)
        MPI_Type_free(&types[i]);
    assert_int_equal(tern_plans_bytes, 0);
}

TEST(a_plan_is_made_once_and_outlives_its_type_for_a_message)
{
    MPI_Datatype type;
    MPI_Type_vector(3, 1, 2, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    int64_t compiled = tern_plans_compiled;
    check_pack(type, 1);
    assert_int_equal(tern_plans_compiled, compiled);
    check_pack(type, 1);
    tern_buffer_t buffer;
    tern_buffer_construct(&buffer, "a-b-c", 1, type);
    assert_int_equal(tern_plans_compiled, compiled + 1);
    MPI_Type_free(&type);
    char packed[4] = {0};
    tern_buffer_pack(&buffer, 0, packed, 3);
    assert_string_equal(packed, "abc");
    tern_buffer_destruct(&buffer);
    assert_int_equal(tern_plans_bytes, 0);
}

TEST(a_type_that_outlives_the_pml_is_the_hosts_again)
{
    MPI_Datatype type = cube(30);
    check_pack(type, 1);
    check_pack(MPI_SHORT_INT, 1000);
    assert_true(tern_plans_bytes > 0);
    stop_pml();
    assert_int_equal(tern_plans_bytes, 0);
    assert_ptr_equal(type->super.super.obj_class, OBJ_CLASS(ompi_datatype_t));
    start_pml();
    check_pack(type, 1);
    MPI_Type_free(&type);
}

RUN_CASES(PML_CASE(random_nested_types_agree_with_the_host_in_fragments_of_any_size),
          PML_CASE(a_type_whose_plan_would_be_too_large_does_without),
          PML_CASE(all_plans_together_are_bounded),
          PML_CASE(a_plan_is_made_once_and_outlives_its_type_for_a_message),
          PML_CASE(a_type_that_outlives_the_pml_is_the_hosts_again))
