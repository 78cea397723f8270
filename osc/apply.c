/* Cuts an access into pieces, and applies a piece to local memory. */
#include "osc/apply.h"

#include "pml/core/buffer.h"

/* An element of a predefined type lies in two blocks at most, and each may have been cut. */
enum { BLOCKS_OF_ELEMENT = 4 };

void tern_osc_take_piece(const tern_osc_access_t *access, tern_cursor_t *cursor, size_t done,
                         tern_osc_piece_t *piece)
{
    size_t element =
        access->kind == TERN_OSC_ACCUMULATE ? tern_osc_element_size(access->reduction) : 1;
    size_t size = 0, count = 0, wanted = access->size - done;
    if (wanted > TERN_OSC_PIECE)
        wanted = TERN_OSC_PIECE / element * element;
    while (size < wanted) {
        tern_blocks_t *blocks = &piece->blocks[count++];
        *blocks = tern_cursor_take(cursor, wanted - size);
        blocks->offset = (ptrdiff_t)((size_t)blocks->offset + (size_t)access->offset);
        size += blocks->size * blocks->count;
        if (count == TERN_OSC_MOST_BLOCKS - BLOCKS_OF_ELEMENT)
            wanted = tern_min(wanted, tern_round_up(size, element));
    }
    piece->header = tern_osc_header_of(access, size);
    piece->header.block_count = count;
}

static void gather(const char *base, const tern_blocks_t *blocks, size_t count, char *to)
{
    for (size_t i = 0; i < count; to += blocks[i].size * blocks[i].count, i++)
        tern_blocks_pack(base, blocks[i], to);
}

static void scatter(char *base, const tern_blocks_t *blocks, size_t count, const char *from)
{
    for (size_t i = 0; i < count; from += blocks[i].size * blocks[i].count, i++)
        tern_blocks_unpack(base, blocks[i], from);
}

void tern_osc_apply_piece(char *base, const tern_osc_header_t *header, const tern_blocks_t *blocks,
                          const char *source, char *result)
{
    size_t count = tern_max(header->block_count, 1);
    if (result)
        gather(base, blocks, count, result);
    if (!tern_osc_data_size(header))
        return;
    if (header->kind == TERN_OSC_PUT) {
        scatter(base, blocks, count, source);
    } else if (count == 1 && blocks->count == 1) {
        tern_osc_reduce(tern_osc_reduction_in(header), source, tern_displace(base, blocks->offset),
                        header->size);
    } else {
        _Alignas(TERN_OSC_ALIGNMENT) char values[TERN_OSC_PIECE];
        gather(base, blocks, count, values);
        tern_osc_reduce(tern_osc_reduction_in(header), source, values, header->size);
        scatter(base, blocks, count, values);
    }
}

void tern_osc_apply(char *base, const tern_osc_access_t *access)
{
    tern_cursor_t cursor;
    tern_osc_piece_t piece;
    tern_cursor_construct(&cursor, access->datatype, access->count);
    for (size_t done = 0; done < access->size; done += piece.header.size) {
        tern_osc_take_piece(access, &cursor, done, &piece);
        tern_osc_apply_piece(base, &piece.header, piece.blocks,
                             access->source ? access->source + done : NULL,
                             access->result ? access->result + done : NULL);
    }
    tern_cursor_destruct(&cursor);
}
