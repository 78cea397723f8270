/* Ordinary traffic between ranks 0 and 1, for transports that have been told to misbehave. */
#include "test/support/tallies.h"

static void mixed_sizes(void)
{
    static const int choices[] = {0,    1,    40,    513,   1999,  2000,   2001,
                                  8144, 8145, 16289, 33001, 70001, 140003, 600011};
    int sizes[5 * COUNT_OF(choices)];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = choices[i * 5 % COUNT_OF(choices)];
    for (int round = 0; round < 4; round++)
        transfer(round % 2, sizes, COUNT_OF(sizes), round / 2);
}

static void ten_mebibytes(void)
{
    transfer(0, (const int[]){10 << 20}, 1, true);
}

static void odd_megabytes(void)
{
    static const int sizes[] = {1000003, 2097153, 4194303, 9000011, 16777217, 33000001, 67108863};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        transfer(i % 2, &sizes[i], 1, i / 2 % 2);
    transfer(1, sizes, COUNT_OF(sizes), false);
}

static void many_long_ones(void)
{
    int sizes[40];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = 300001 + i;
    transfer(0, sizes, COUNT_OF(sizes), false);
}

/* Every remainder of a cache line, at several lengths. */
static void odd_kilobytes(void)
{
    int sizes[128];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = 2048 + 193 * i;
    transfer(0, sizes, COUNT_OF(sizes), true);
    transfer(1, sizes, COUNT_OF(sizes), false);
}

/* Every second int, so that all long packets are packed. */
static void columns(void)
{
    enum { MESSAGES = 40, MOST = 20000 };
    static int data[MOST][2];
    for (int i = 0; i < MESSAGES; i++) {
        int count = MOST - 487 * i;
        MPI_Datatype column;
        MPI_Type_vector(count, 1, 2, MPI_INT, &column);
        MPI_Type_commit(&column);
        for (int k = 0; k < MOST; k++)
            data[k][0] = data[k][1] = rank ? -1 : i + k;
        if (rank == 0)
            MPI_Send(data, 1, column, 1, 1, MPI_COMM_WORLD);
        else
            MPI_Recv(data, 1, column, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int k = 0; rank && k < MOST; k++)
            EXPECT(data[k][0] == (k < count ? i + k : -1) && data[k][1] == -1, "row %d", k);
        MPI_Type_free(&column);
    }
}

/* Blocks and gaps of random lengths, or one block for seed 0. `places` gets each int's index. */
static MPI_Datatype irregular_type(int count, unsigned seed, int *places)
{
    int *lengths = allocate(count * sizeof(int)), *starts = allocate(count * sizeof(int));
    int blocks = 0;
    bool has_gaps = seed;
    for (int done = 0, at = 0; done < count; blocks++) {
        int length = 1 + rand_r(&seed) % 37;
        lengths[blocks] = length < count - done ? length : count - done;
        starts[blocks] = at += has_gaps ? rand_r(&seed) % 3 : 0;
        for (int i = 0; i < lengths[blocks]; i++)
            places[done++] = at++;
    }
    MPI_Datatype type;
    MPI_Type_indexed(blocks, lengths, starts, MPI_INT, &type);
    MPI_Type_commit(&type);
    free(lengths);
    free(starts);
    return type;
}

/* Unlike layouts on the two sides, of which either may be contiguous. */
static void irregular_types(void)
{
    static const int counts[] = {7, 499, 2037, 9001, 100003};
    enum { MESSAGES = 3 * COUNT_OF(counts) };
    int *buffers[MESSAGES], *images[MESSAGES];
    MPI_Request requests[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        int count = counts[i / 3], *places = allocate(count * sizeof(int));
        MPI_Datatype type = irregular_type(count, i % 3 == rank ? 0 : 1 + 2 * i + rank, places);
        buffers[i] = allocate(3 * sizeof(int) * count);
        images[i] = allocate(3 * sizeof(int) * count);
        for (int k = 0; k < count; k++)
            images[i][places[k]] = 1 + k * MESSAGES + i;
        if (rank == 0)
            MPI_Isend(images[i], 1, type, 1, 1, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(buffers[i], 1, type, 0, 1, MPI_COMM_WORLD, &requests[i]);
        MPI_Type_free(&type);
        free(places);
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        EXPECT(rank == 0 || !memcmp(buffers[i], images[i], 3 * sizeof(int) * counts[i / 3]),
               "the data and gaps of message %d", i);
        free(buffers[i]);
        free(images[i]);
    }
}

/* Packets of an odd size end within the elements, which are of several types. */
static void padded_structures(void)
{
    typedef struct {
        char letter;
        double number;
        short small;
    } item_t;
    enum { ITEMS = 20011 };
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1},
                           (MPI_Aint[]){0, offsetof(item_t, number), offsetof(item_t, small)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &type);
    MPI_Type_commit(&type);
    item_t *items = allocate(ITEMS * sizeof *items);
    for (int count = 3; count <= ITEMS; count = count * 3 + 1) {
        for (int i = 0; i < count; i++)
            items[i] = rank ? (item_t){0} : (item_t){(char)i, i / 7.0, (short)(count - i)};
        if (rank == 0)
            MPI_Send(items, count, type, 1, 1, MPI_COMM_WORLD);
        else
            MPI_Recv(items, count, type, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            EXPECT(items[i].letter == (char)i && items[i].number == i / 7.0 &&
                       items[i].small == (short)(count - i),
                   "item %d of %d", i, count);
    }
    MPI_Type_free(&type);
    free(items);
}

/* Each starts with its number. One in a window is long enough to be spread over the rails. */
static void million_numbers(void)
{
    enum { WINDOW = 5000, LONG_AT = 77, LONG_COUNT = 50000 };
    static int numbers[WINDOW], long_one[LONG_COUNT];
    static MPI_Request requests[WINDOW];
    for (int first = 0; first < 1000000; first += WINDOW) {
        for (int i = 0; i < WINDOW; i++) {
            int *data = i == LONG_AT ? long_one : &numbers[i],
                count = i == LONG_AT ? LONG_COUNT : 1;
            for (int k = 0; k < count; k++)
                data[k] = rank ? -1 : first + i + k;
            if (rank == 0)
                MPI_Isend(data, count, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(data, count, MPI_INT, 0, 1, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < WINDOW; i++)
            EXPECT(i == LONG_AT || numbers[i] == first + i, "number %d", first + i);
        for (int k = 0; k < LONG_COUNT; k++)
            EXPECT(long_one[k] == first + LONG_AT + k, "int %d of number %d", k, first + LONG_AT);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"open_tallies", open_tallies},
                                        {"mixed_sizes", mixed_sizes},
                                        {"ten_mebibytes", ten_mebibytes},
                                        {"odd_megabytes", odd_megabytes},
                                        {"many_long_ones", many_long_ones},
                                        {"odd_kilobytes", odd_kilobytes},
                                        {"columns", columns},
                                        {"irregular_types", irregular_types},
                                        {"padded_structures", padded_structures},
                                        {"million_numbers", million_numbers},
                                        {"print_tallies", print_tallies},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
