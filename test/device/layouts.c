/* Derived datatypes in device memory: their gaps, and the number of copies that they take. */
#include "test/device/buffers.h"

enum { CHUNK = 256 * KIB };

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

/* Both sides have the layout. An unpacking that is not `is_regular` takes a copy for each block. */
static void pass(const char *name, MPI_Datatype type, int count, int blocks, bool is_regular)
{
    MPI_Aint lower, extent;
    int size, position = 0;
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Type_size(type, &size);
    size *= count;
    size_t span = (size_t)extent * count;
    char *memory = device_filled(span, rank == SENDER ? 7 : 0);
    counter_t counter = counter_open("pml_tern_device_copies");
    size_t written = tallies().bytes_written;
    if (rank == SENDER)
        MPI_Send(memory - lower, count, type, RECEIVER, 1, WORLD);
    else
        MPI_Recv(memory - lower, count, type, SENDER, 1, WORLD, MPI_STATUS_IGNORE);
    unsigned long long copies = counter_read(counter);
    /* A sender reads spans of a chunk's size, and a block across a chunk's end takes two copies. */
    size_t most = rank == SENDER                        ? blocks / 20 + span / CHUNK
                  : is_regular && !getenv("NO_2D_COPY") ? blocks / 20U
                                                        : blocks + (size_t)size / CHUNK;
    EXPECT(copies && copies <= most, "%s: %llu copies for %d blocks", name, copies, blocks);
    if (rank == RECEIVER) {
        written = tallies().bytes_written - written;
        EXPECT(!has_stand_in() || written == (size_t)size, "%s: %zu bytes written", name, written);
        char *source = filled(span, 7), *wanted = zeroed(span), *packed = zeroed(size);
        char *got = host_image(memory, span);
        MPI_Pack(source - lower, count, type, packed, size, &position, WORLD);
        MPI_Unpack(packed, size, &(int){0}, wanted - lower, count, type, WORLD);
        EXPECT(!memcmp(got, wanted, span), "%s: the data and the gaps", name);
        free(source), free(wanted), free(packed), free(got);
    }
    device_free(memory);
    MPI_Type_free(&type);
}

static MPI_Datatype vector(int count, int length, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(count, length, stride, MPI_DOUBLE, &type);
    return committed(type);
}

static MPI_Datatype face(int axis)
{
    int sizes[] = {80, 80, 80}, part[] = {78, 78, 78};
    part[axis] = 1;
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, part, (int[]){1, 1, 1}, MPI_ORDER_C, MPI_DOUBLE, &type);
    return committed(type);
}

static MPI_Datatype record(void)
{
    MPI_Datatype type;
    MPI_Type_create_struct(4, (int[]){1, 1, 1, 1}, (MPI_Aint[]){0, 8, 24, 40},
                           (MPI_Datatype[]){MPI_INT, MPI_INT, MPI_DOUBLE, MPI_SHORT}, &type);
    return committed(type);
}

static MPI_Datatype shuffled(int count)
{
    int *places = zeroed(count * sizeof *places);
    unsigned seed = 1;
    for (int i = 0; i < count; i++) {
        int other = rand_r(&seed) % (i + 1);
        places[i] = places[other];
        places[other] = 40 * i + rand_r(&seed) % 30;
    }
    MPI_Datatype type;
    MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, &type);
    free(places);
    return committed(type);
}

static void few_copies(void)
{
    pass("every other", vector(200000, 1, 2), 1, 200000, true);
    pass("short column", vector(1000, 1, 1000), 1, 1000, true);
    pass("rows", vector(3000, 50, 64), 1, 3000, true);
    pass("backwards", vector(5000, 1, -3), 1, 5000, true);
    pass("backwards across chunks", vector(30001, 3, -4), 1, 30001, true);
    pass("face of rows", face(1), 1, 78, true);
    pass("face of elements", face(2), 1, 78 * 78, true);
    pass("records", record(), 30000, 4 * 30000, true);
    pass("shuffled", shuffled(20000), 1, 20000, false);
}

/* The two columns of a matrix come at the same time, each into the other's gaps. */
static void interleaved(void)
{
    enum { ROWS = 100000, SIZE = ROWS * 16 };
    char *matrix = device_filled(SIZE, rank == SENDER ? 3 : 0);
    MPI_Datatype column = vector(ROWS, 1, 2);
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        if (rank == SENDER)
            MPI_Isend(matrix + 8L * i, 1, column, RECEIVER, i, WORLD, &requests[i]);
        else
            MPI_Irecv(matrix + 8L * i, 1, column, SENDER, i, WORLD, &requests[i]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_device_filled(matrix, SIZE, 3);
    MPI_Type_free(&column);
    device_free(matrix);
}

/* The lowest and the highest part are in host memory, and the device's lie in separate allocations.
 */
static void absolute_addresses(void)
{
    enum { PARTS = 6, SIZE = 100 };
    static char low[SIZE];
    char high[SIZE], *parts[PARTS] = {low};
    for (int i = 1; i < PARTS - 1; i++)
        parts[i] = device_alloc(SIZE);
    parts[PARTS - 1] = high;
    MPI_Aint addresses[PARTS];
    for (int i = 0; i < PARTS; i++) {
        char *image = rank == SENDER ? filled(SIZE, i) : zeroed(SIZE);
        device_copy(parts[i], image, SIZE);
        MPI_Get_address(parts[i], &addresses[i]);
        free(image);
    }
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(PARTS, SIZE, addresses, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, SENDER, WORLD);
    for (int i = 0; i < PARTS; i++)
        expect_device_filled(parts[i], SIZE, i);
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"few_copies", few_copies},
                                        {"interleaved", interleaved},
                                        {"absolute_addresses", absolute_addresses},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
