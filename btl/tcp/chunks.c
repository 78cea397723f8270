/* Memory for frames. A connection has some only while it is in the middle of something. */
#include "btl/tcp/tcp.h"
#include "util/memory.h"

/* Some large ones are kept, because malloc would give their pages back to the system. */
enum { SMALL_CHUNK = 984, MOST_SPARES = 16 };

static tern_tcp_chunk_t *chunk_new(size_t size)
{
    size_t capacity = size <= SMALL_CHUNK ? SMALL_CHUNK : TERN_TCP_CHUNK_LIMIT;
    tern_tcp_chunk_t *chunk = NULL;
    if (capacity > SMALL_CHUNK) {
        tern_lock_acquire(&tern_tcp.lock);
        chunk = tern_fifo_pop(&tern_tcp.spare_chunks);
        tern_tcp.spare_count -= chunk != NULL;
        tern_lock_release(&tern_tcp.lock);
    }
    if (!chunk)
        chunk = tern_malloc(sizeof *chunk + capacity);
    *chunk = (tern_tcp_chunk_t){.capacity = capacity};
    return chunk;
}

tern_tcp_chunk_t *tern_tcp_chunk_extend(tern_tcp_chunk_t *chunk, size_t size)
{
    if (!chunk)
        return chunk_new(size);
    if (size <= chunk->capacity - chunk->size)
        return chunk;
    tern_tcp_chunk_t *larger = chunk_new(chunk->size + size);
    larger->size = chunk->size;
    memcpy(larger->bytes, chunk->bytes, chunk->size);
    free(chunk);
    return larger;
}

void tern_tcp_chunk_free(tern_tcp_chunk_t *chunk)
{
    bool is_kept = false;
    if (chunk && chunk->capacity > SMALL_CHUNK) {
        tern_lock_acquire(&tern_tcp.lock);
        is_kept = tern_tcp.spare_count < MOST_SPARES;
        if (is_kept)
            tern_fifo_push_front(&tern_tcp.spare_chunks, &chunk->link);
        tern_tcp.spare_count += is_kept;
        tern_lock_release(&tern_tcp.lock);
    }
    if (!is_kept)
        free(chunk);
}
