/* Every pair of layouts, against MPI_Pack and MPI_Unpack. */
#include "test/support/pair.h"

/* An element of each layout holds four ints. Those from OVERLAPPING on cannot be received. */
typedef enum layout {
    PLAIN,
    SHIFTED,
    STRIDED,
    BACKWARDS,
    PADDED,
    RESIZED,
    ABSOLUTE,
    OVERLAPPING,
    LAYOUTS
} layout_t;
enum { MOST_EXTENT = 48, MARGIN = 64 };

static side_t lay_out(layout_t layout, unsigned char *memory, int count)
{
    side_t side = {memory + MARGIN, count, MPI_DATATYPE_NULL};
    MPI_Datatype part = MPI_DATATYPE_NULL;
    MPI_Aint address;
    MPI_Get_address(side.buffer, &address);
    switch (layout) {
    case PLAIN:
        MPI_Type_contiguous(4, MPI_INT, &side.type);
        break;
    case SHIFTED:
        MPI_Type_create_hindexed_block(1, 4, (MPI_Aint[]){-12}, MPI_INT, &side.type);
        break;
    case STRIDED:
        MPI_Type_vector(2 * count, 2, 3, MPI_INT, &side.type);
        side.count = 1;
        break;
    case BACKWARDS:
        MPI_Type_vector(4, 1, -2, MPI_INT, &side.type);
        break;
    case PADDED:
        MPI_Type_create_struct(3, (int[]){1, 2, 1}, (MPI_Aint[]){32, 4, 20},
                               (MPI_Datatype[]){MPI_INT, MPI_INT, MPI_INT}, &side.type);
        break;
    case RESIZED:
        MPI_Type_contiguous(4, MPI_INT, &part);
        MPI_Type_create_resized(part, -4, 28, &side.type);
        MPI_Type_free(&part);
        break;
    case ABSOLUTE:
        MPI_Type_create_hindexed_block(1, 4, &address, MPI_INT, &side.type);
        side.buffer = MPI_BOTTOM;
        break;
    default:
        MPI_Type_vector(2, 2, 0, MPI_INT, &side.type);
    }
    MPI_Type_commit(&side.type);
    return side;
}

/* `copy` is `to` over other memory. Memory outside the layout must stay as it was. */
static void check(side_t from, side_t to, side_t copy, unsigned char *got, unsigned char *wanted,
                  size_t span, const char *what)
{
    int size, position = 0;
    MPI_Pack_size(from.count, from.type, WORLD, &size);
    char *packed = zeroed(size);
    MPI_Pack(from.buffer, from.count, from.type, packed, size, &position, WORLD);
    MPI_Unpack(packed, size, &(int){0}, copy.buffer, copy.count, copy.type, WORLD);
    for (arrival_t arrival = 0; arrival < ARRIVALS; arrival++) {
        MPI_Status status;
        memset(got, 0, span);
        transfer(from, to, arrival, &status);
        if (rank == RECEIVER) {
            expect_status(&status, SENDER, 1, position);
            EXPECT(!memcmp(got, wanted, span), "%s, %d bytes, arrival %d", what, size, arrival);
        }
    }
    free(packed);
}

static void unlike_layouts(void)
{
    static const int counts[] = {0, 1, 11, 301, 2503, 12007};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        size_t span = (size_t)counts[i] * MOST_EXTENT + 2 * (size_t)MARGIN;
        unsigned char *source = filled(span, i), *got = zeroed(span), *wanted = zeroed(span);
        for (layout_t sent = 0; sent < LAYOUTS; sent++)
            for (layout_t received = 0; received < OVERLAPPING; received++) {
                side_t from = lay_out(sent, source, counts[i]),
                       to = lay_out(received, got, counts[i]),
                       copy = lay_out(received, wanted, counts[i]);
                char what[64];
                snprintf(what, sizeof what, "layout %d to %d", sent, received);
                memset(wanted, 0, span);
                check(from, to, copy, got, wanted, span, what);
                MPI_Type_free(&from.type);
                MPI_Type_free(&to.type);
                MPI_Type_free(&copy.type);
            }
        free(source);
        free(got);
        free(wanted);
    }
}

/* 11 bytes in fields of three widths, so that fragments end inside fields. */
static MPI_Datatype record(MPI_Aint character, MPI_Aint real, MPI_Aint half)
{
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){character, real, half},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void padded_structs(void)
{
    MPI_Datatype types[] = {record(0, 8, 16), record(13, 0, 8)};
    for (int count = 1; count < 200000; count *= 7)
        for (int i = 0; i < 2; i++) {
            size_t span = (size_t)(count + 3) * 24;
            unsigned char *source = filled(span, i), *got = zeroed(span), *wanted = zeroed(span);
            /* The receive has room for more than comes. */
            check((side_t){source, count, types[i]}, (side_t){got, count + 3, types[!i]},
                  (side_t){wanted, count, types[!i]}, got, wanted, span, "structs");
            free(source);
            free(got);
            free(wanted);
        }
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"unlike_layouts", unlike_layouts}, {"padded_structs", padded_structs}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
