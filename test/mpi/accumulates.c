/* Every accumulating call with every operation on every predefined type, from each rank to each,
 * against arithmetic that is written out here. */
#include <complex.h>
#include <stddef.h>

#include "test/mpi/one_sided.h"

typedef enum { SIGNED, UNSIGNED, REAL, COMPLEX, LOGICAL, BYTE, CHARACTER } kind_t;

typedef struct number {
    kind_t kind;
    size_t size;
} number_t;

/* A pair has an index, which is a second number behind the first. */
typedef struct type {
    const char *name;
    MPI_Datatype handle;
    number_t value;
    bool is_fortran; /* and so has no logical operations on its integers */
    number_t index;
    size_t index_at;
} type_t;

#define C_TYPE(handle, kind, type) ((type_t){#handle, handle, {kind, sizeof(type)}, false, {0}, 0})
#define FORTRAN_TYPE(handle, kind, size) ((type_t){#handle, handle, {kind, size}, true, {0}, 0})
#define PAIR(handle, kind, type, index_kind, index_type)                                           \
    ((type_t){#handle,                                                                             \
              handle,                                                                              \
              {kind, sizeof(type)},                                                                \
              false,                                                                               \
              {index_kind, sizeof(index_type)},                                                    \
              offsetof(                                                                            \
                  struct {                                                                         \
                      type value;                                                                  \
                      index_type index;                                                            \
                  },                                                                               \
                  index)})

typedef enum {
    SUM,
    PROD,
    MAX,
    MIN,
    LAND,
    LOR,
    LXOR,
    BAND,
    BOR,
    BXOR,
    MAXLOC,
    MINLOC,
    REPLACE,
    NO_OP,
    SWAP, /* MPI_Compare_and_swap */
    OPERATIONS
} operation_t;

typedef enum { ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, WITH_REQUEST, CALLS } call_t;

/* Enough of the shortest elements for the host's vector code, and room for the longest. */
enum { ELEMENTS = 70, SLOT = 32 * ELEMENTS };

static bool is_integer(const type_t *type)
{
    return !type->index.size && (type->value.kind == SIGNED || type->value.kind == UNSIGNED);
}

static bool is_defined(operation_t operation, const type_t *type)
{
    kind_t kind = type->value.kind;
    if (operation == REPLACE || operation == NO_OP)
        return true;
    if (type->index.size || operation == MAXLOC || operation == MINLOC)
        return type->index.size && (operation == MAXLOC || operation == MINLOC);
    if (operation == SWAP)
        return is_integer(type) || kind == LOGICAL || kind == BYTE;
    if (operation >= BAND)
        return is_integer(type) || kind == BYTE;
    if (operation >= LAND)
        return (is_integer(type) && !type->is_fortran) || kind == LOGICAL;
    return is_integer(type) || kind == REAL || (kind == COMPLEX && operation <= PROD);
}

static long double load_real(const void *at, size_t size)
{
    return size == sizeof(float)    ? *(const float *)at
           : size == sizeof(double) ? *(const double *)at
                                    : *(const long double *)at;
}

static void store_real(void *at, size_t size, long double value)
{
    if (size == sizeof(float))
        *(float *)at = (float)value;
    else if (size == sizeof(double))
        *(double *)at = (double)value;
    else
        *(long double *)at = value;
}

static uint64_t load_bits(const void *at, size_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, at, size);
    return bits;
}

/* A long double holds every 64-bit integer exactly. */
static long double complex load(number_t number, const char *at)
{
    if (number.kind == REAL)
        return load_real(at, number.size);
    if (number.kind == COMPLEX)
        return load_real(at, number.size / 2) +
               I * load_real(at + number.size / 2, number.size / 2);
    unsigned unused = 64 - 8 * number.size;
    uint64_t bits = load_bits(at, number.size);
    return number.kind == SIGNED ? (long double)((int64_t)(bits << unused) >> unused)
                                 : (long double)bits;
}

static void store(number_t number, char *at, long double complex value)
{
    size_t part = number.kind == COMPLEX ? number.size / 2 : number.size;
    store_real(at, part, creall(value));
    if (number.kind == COMPLEX)
        store_real(at + part, part, cimagl(value));
}

static uint64_t random_word(uint64_t *state)
{
    uint64_t word = *state += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 31) * 0xd6e8feb86659fd93;
    return word ^ word >> 29;
}

/* Integers have all their bits, or are so small that zeros and ties occur. Other numbers are small
 * enough for exact sums and products. */
static void store_random(number_t number, char *at, uint64_t *state)
{
    uint64_t word = random_word(state), small = random_word(state);
    if (number.kind == REAL || number.kind == COMPLEX) {
        store(number, at, (long double)(word % 9) - 4 + I * ((long double)(small % 9) - 4));
        return;
    }
    word = number.kind == LOGICAL ? word % 2 : small % 3 ? word : word % 2;
    memcpy(at, &word, number.size);
}

static size_t extent_of(const type_t *type)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type->handle, &lower, &extent);
    return (size_t)extent;
}

static void fill_random(const type_t *type, char *slot, uint64_t seed)
{
    memset(slot, 0, SLOT);
    for (size_t i = 0, extent = extent_of(type); i < ELEMENTS; i++) {
        store_random(type->value, slot + i * extent, &seed);
        if (type->index.size)
            store_random(type->index, slot + i * extent + type->index_at, &seed);
    }
}

static uint64_t combine_bits(operation_t operation, uint64_t a, uint64_t b)
{
    const uint64_t results[] = {[SUM] = a + b,     [PROD] = a * b, [LAND] = a && b, [LOR] = a || b,
                                [LXOR] = !a != !b, [BAND] = a & b, [BOR] = a | b,   [BXOR] = a ^ b};
    return results[operation];
}

static void combine(operation_t operation, const type_t *type, const char *operand, char *value)
{
    number_t number = type->value;
    long double complex new = load(number, operand), old = load(number, value);
    bool is_greater = creall(new) > creall(old), is_less = creall(new) < creall(old);
    bool wins_tie =
        type->index.size && new == old &&creall(load(type->index, operand + type->index_at)) <
                                       creall(load(type->index, value + type->index_at));
    if (operation == MAX || operation == MIN || operation >= MAXLOC) {
        if (operation == REPLACE || (operation != NO_OP && wins_tie) ||
            ((operation == MAX || operation == MAXLOC) && is_greater) ||
            ((operation == MIN || operation == MINLOC) && is_less))
            memcpy(value, operand, extent_of(type));
    } else if (number.kind == REAL || number.kind == COMPLEX) {
        store(number, value, operation == SUM ? old + new : old *new);
    } else {
        uint64_t bits =
            combine_bits(operation, load_bits(value, number.size), load_bits(operand, number.size));
        memcpy(value, &bits, number.size);
    }
}

static void expect_equal(const type_t *type, const char *got, const char *wanted, int count,
                         const char *what)
{
    for (size_t at = 0, extent = extent_of(type); at < count * extent; at += extent)
        EXPECT(load(type->value, got + at) == load(type->value, wanted + at) &&
                   (!type->index.size || load(type->index, got + at + type->index_at) ==
                                             load(type->index, wanted + at + type->index_at)),
               "%s, element %zu: %Lg for %Lg", what, at / extent,
               creall(load(type->value, got + at)), creall(load(type->value, wanted + at)));
}

/* One call from one rank to another, which has a slot of the target's window to itself. */
typedef struct trial {
    const type_t *type;
    operation_t operation;
    call_t call;
    int origin, target;
} trial_t;

static size_t slot_of(trial_t trial, int peer)
{
    return ((size_t)(peer * OPERATIONS + trial.operation) * CALLS + trial.call) * SLOT;
}

static int count_of(trial_t trial)
{
    /* A transport may have a way of its own for single elements. */
    return trial.call == FETCH_AND_OP || trial.operation == SWAP ? 1
           : trial.call == ACCUMULATE && trial.origin % 2        ? 1
                                                                 : ELEMENTS;
}

typedef enum { OPERANDS, OLD_VALUES } role_t;

static void make(trial_t trial, role_t role, char *slot)
{
    fill_random(trial.type, slot, (slot_of(trial, trial.origin) * 64 + trial.target) * 2 + role);
}

/* Half of the swaps compare with the value that is there, and half with one that is a bit off. */
static bool does_swap(trial_t trial)
{
    return trial.call % 2;
}

static void start(trial_t trial, const window_t *window, char *operands, char *fetched)
{
    const MPI_Op ops[] = {MPI_SUM,    MPI_PROD,   MPI_MAX,     MPI_MIN,   MPI_LAND,
                          MPI_LOR,    MPI_LXOR,   MPI_BAND,    MPI_BOR,   MPI_BXOR,
                          MPI_MAXLOC, MPI_MINLOC, MPI_REPLACE, MPI_NO_OP, MPI_OP_NULL};
    MPI_Op op = ops[trial.operation];
    MPI_Datatype type = trial.type->handle;
    MPI_Aint at = window->bases[trial.target] + (MPI_Aint)slot_of(trial, rank);
    int count = count_of(trial), target = trial.target;
    MPI_Request request;
    make(trial, OPERANDS, operands);
    if (trial.operation == SWAP) {
        _Alignas(16) char old[SLOT];
        make(trial, OLD_VALUES, old);
        old[trial.type->value.size - 1] ^= (char)!does_swap(trial);
        memcpy(operands + SLOT / 2, old, trial.type->value.size);
        MPI_Compare_and_swap(operands, operands + SLOT / 2, fetched, type, target, at,
                             window->handle);
    } else if (trial.call == ACCUMULATE) {
        MPI_Accumulate(operands, count, type, target, at, count, type, op, window->handle);
    } else if (trial.call == FETCH_AND_OP) {
        MPI_Fetch_and_op(operands, fetched, type, target, at, op, window->handle);
    } else if (trial.call == GET_ACCUMULATE) {
        MPI_Get_accumulate(operands, count, type, fetched, count, type, target, at, count, type, op,
                           window->handle);
    } else {
        MPI_Rget_accumulate(operands, count, type, fetched, count, type, target, at, count, type,
                            op, window->handle, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void check(trial_t trial, const char *got, bool is_at_target, int round)
{
    _Alignas(16) char wanted[SLOT], operands[SLOT];
    char what[128];
    snprintf(what, sizeof what, "%s of round %d: %s, operation %d, call %d, from %d to %d",
             is_at_target ? "the result" : "the fetched value", round, trial.type->name,
             trial.operation, trial.call, trial.origin, trial.target);
    make(trial, OLD_VALUES, wanted);
    make(trial, OPERANDS, operands);
    operation_t operation = trial.operation != SWAP ? trial.operation
                            : does_swap(trial)      ? REPLACE
                                                    : NO_OP;
    size_t extent = extent_of(trial.type);
    for (int i = 0; is_at_target && i < count_of(trial); i++)
        combine(operation, trial.type, operands + i * extent, wanted + i * extent);
    expect_equal(trial.type, got, wanted, is_at_target ? ELEMENTS : count_of(trial), what);
}

static bool is_allowed(trial_t trial, epoch_t epoch)
{
    return is_defined(trial.operation, trial.type) &&
           !(trial.operation == NO_OP && trial.call == ACCUMULATE) &&
           (trial.call != WITH_REQUEST || epoch >= LOCK_EACH);
}

static void try_type(const type_t *type, const window_t *window, epoch_t epoch, char *operands,
                     char *fetched)
{
    enum { PREPARE, START, CHECK };
    for (int step = PREPARE; step <= CHECK; step++) {
        for (int i = 0; i < ranks * OPERATIONS * CALLS; i++) {
            int peer = i / CALLS / OPERATIONS;
            trial_t out = {type, i / CALLS % OPERATIONS, i % CALLS, rank, peer}, in = out;
            in.origin = peer;
            in.target = rank;
            size_t slot = slot_of(out, peer);
            int round = (int)(window->flavor * EPOCHS + epoch);
            if (!is_allowed(out, epoch))
                continue;
            if (step == PREPARE)
                make(in, OLD_VALUES, (char *)window->memory + slot);
            if (step == START)
                start(out, window, operands + slot, fetched + slot);
            if (step == CHECK)
                check(in, (char *)window->memory + slot, true, round);
            if (step == CHECK && (out.call != ACCUMULATE || out.operation == SWAP))
                check(out, fetched + slot, false, round);
        }
        if (step != CHECK)
            (step == PREPARE ? epoch_open : epoch_close)(epoch, window);
    }
}

static void every_type(void)
{
    const type_t types[] = {
        C_TYPE(MPI_SIGNED_CHAR, SIGNED, signed char),
        C_TYPE(MPI_SHORT, SIGNED, short),
        C_TYPE(MPI_INT, SIGNED, int),
        C_TYPE(MPI_LONG, SIGNED, long),
        C_TYPE(MPI_LONG_LONG, SIGNED, long long),
        C_TYPE(MPI_INT8_T, SIGNED, int8_t),
        C_TYPE(MPI_INT16_T, SIGNED, int16_t),
        C_TYPE(MPI_INT32_T, SIGNED, int32_t),
        C_TYPE(MPI_INT64_T, SIGNED, int64_t),
        C_TYPE(MPI_UNSIGNED_CHAR, UNSIGNED, unsigned char),
        C_TYPE(MPI_UNSIGNED_SHORT, UNSIGNED, unsigned short),
        C_TYPE(MPI_UNSIGNED, UNSIGNED, unsigned),
        C_TYPE(MPI_UNSIGNED_LONG, UNSIGNED, unsigned long),
        C_TYPE(MPI_UNSIGNED_LONG_LONG, UNSIGNED, unsigned long long),
        C_TYPE(MPI_UINT8_T, UNSIGNED, uint8_t),
        C_TYPE(MPI_UINT16_T, UNSIGNED, uint16_t),
        C_TYPE(MPI_UINT32_T, UNSIGNED, uint32_t),
        C_TYPE(MPI_UINT64_T, UNSIGNED, uint64_t),
        C_TYPE(MPI_FLOAT, REAL, float),
        C_TYPE(MPI_DOUBLE, REAL, double),
        C_TYPE(MPI_LONG_DOUBLE, REAL, long double),
        C_TYPE(MPI_C_FLOAT_COMPLEX, COMPLEX, float complex),
        C_TYPE(MPI_C_DOUBLE_COMPLEX, COMPLEX, double complex),
        C_TYPE(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, long double complex),
        C_TYPE(MPI_CXX_FLOAT_COMPLEX, COMPLEX, float complex),
        C_TYPE(MPI_CXX_DOUBLE_COMPLEX, COMPLEX, double complex),
        C_TYPE(MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, long double complex),
        C_TYPE(MPI_C_BOOL, LOGICAL, bool),
        C_TYPE(MPI_CXX_BOOL, LOGICAL, bool),
        C_TYPE(MPI_BYTE, BYTE, char),
        C_TYPE(MPI_CHAR, CHARACTER, char),
        C_TYPE(MPI_WCHAR, CHARACTER, wchar_t),
        FORTRAN_TYPE(MPI_AINT, SIGNED, sizeof(MPI_Aint)),
        FORTRAN_TYPE(MPI_OFFSET, SIGNED, sizeof(MPI_Offset)),
        FORTRAN_TYPE(MPI_COUNT, SIGNED, sizeof(MPI_Count)),
        PAIR(MPI_SHORT_INT, SIGNED, short, SIGNED, int),
        PAIR(MPI_2INT, SIGNED, int, SIGNED, int),
        PAIR(MPI_LONG_INT, SIGNED, long, SIGNED, int),
        PAIR(MPI_FLOAT_INT, REAL, float, SIGNED, int),
        PAIR(MPI_DOUBLE_INT, REAL, double, SIGNED, int),
        PAIR(MPI_LONG_DOUBLE_INT, REAL, long double, SIGNED, int),
#ifdef MPI_INTEGER4 /* Open MPI can be built without Fortran. */
        FORTRAN_TYPE(MPI_INTEGER, SIGNED, 4),
        FORTRAN_TYPE(MPI_INTEGER1, SIGNED, 1),
        FORTRAN_TYPE(MPI_INTEGER2, SIGNED, 2),
        FORTRAN_TYPE(MPI_INTEGER4, SIGNED, 4),
        FORTRAN_TYPE(MPI_INTEGER8, SIGNED, 8),
        FORTRAN_TYPE(MPI_REAL, REAL, 4),
        FORTRAN_TYPE(MPI_REAL4, REAL, 4),
        FORTRAN_TYPE(MPI_REAL8, REAL, 8),
        FORTRAN_TYPE(MPI_DOUBLE_PRECISION, REAL, 8),
        FORTRAN_TYPE(MPI_COMPLEX, COMPLEX, 8),
        FORTRAN_TYPE(MPI_COMPLEX8, COMPLEX, 8),
        FORTRAN_TYPE(MPI_COMPLEX16, COMPLEX, 16),
        FORTRAN_TYPE(MPI_DOUBLE_COMPLEX, COMPLEX, 16),
        FORTRAN_TYPE(MPI_LOGICAL, LOGICAL, 4),
        FORTRAN_TYPE(MPI_CHARACTER, CHARACTER, 1),
        PAIR(MPI_2INTEGER, SIGNED, int, SIGNED, int),
        PAIR(MPI_2REAL, REAL, float, REAL, float),
        PAIR(MPI_2DOUBLE_PRECISION, REAL, double, REAL, double),
#endif
    };
    /* With TYPE_STEP, each kind of window and epoch gets another part of the types. */
    int step = (int)number_in("TYPE_STEP", 1);
    size_t size = (size_t)ranks * OPERATIONS * CALLS * SLOT;
    char *operands = zeroed(size), *fetched = zeroed(size);
    for (flavor_t flavor = 0; flavor < FLAVORS; flavor++) {
        window_t window = window_open(flavor, size);
        for (epoch_t epoch = 0; epoch < EPOCHS; epoch++)
            for (int i = (int)(flavor * EPOCHS + epoch) % step; i < COUNT_OF(types); i += step)
                try_type(&types[i], &window, epoch, operands, fetched);
        window_close(&window);
    }
    free(operands);
    free(fetched);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"every_type", every_type}, {0}};
    return run_cases(argc, argv, thread_level(), cases);
}
