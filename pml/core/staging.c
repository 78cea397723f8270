/* Hands out the chunks, and follows their copies. */
#include "pml/core/staging.h"

#include <unistd.h>

#include "pml/core/settings.h"
#include "util/clock.h"
#include "util/memory.h"

/* After so many nanoseconds in which no chunk has been free, their sends count as stuck. */
enum { STUCK_AFTER = 10000000 };

typedef struct pool {
    tern_host_stream_t *stream;
    tern_chunk_t *chunks;
    tern_fifo_t free;
} pool_t;

/* It is made for the first device buffer, and lasts as long as the process: by MPI_Finalize the
 * application may have reset its device, after which no stream or event can be destroyed. */
static struct staging {
    tern_lock_t lock; /* also around all copies; nothing of tern's runs beneath it */
    size_t chunk_size, chunk_count;
    pool_t sends, receives;
    tern_chunk_t bounce;   /* for tern_staging_pack */
    tern_fifo_t in_flight; /* chunks of receives, in the order of their stream */
    int64_t last_start;
} staging;

tern_count_t tern_staging_backlog;

static void construct_chunk(tern_chunk_t *chunk, const tern_device_buffer_t *buffer,
                            const pool_t *pool, char **memory)
{
    *chunk = (tern_chunk_t){.data = *memory, .is_pinned = true};
    *memory += staging.chunk_size;
    tern_device_check(tern_host_event_create(buffer->known.device, pool->stream, &chunk->event),
                      buffer, "create an event for a buffer");
}

static void construct_pool(pool_t *pool, const tern_device_buffer_t *buffer, char **memory)
{
    tern_device_check(tern_host_stream_create(buffer->known.device, &pool->stream), buffer,
                      "create a stream for a buffer");
    pool->chunks = tern_calloc(staging.chunk_count, sizeof *pool->chunks);
    for (size_t i = 0; i < staging.chunk_count; i++) {
        construct_chunk(&pool->chunks[i], buffer, pool, memory);
        tern_fifo_push(&pool->free, &pool->chunks[i].link);
    }
}

/* All events are made now, since each must belong to the same context as its stream. */
static TERN_COLD void construct(const tern_device_buffer_t *buffer)
{
    staging.chunk_size = tern_settings.staging_chunk_size;
    staging.chunk_count = tern_settings.staging_chunks;
    size_t page = (size_t)getpagesize();
    size_t size = tern_round_up((2 * staging.chunk_count + 2) * staging.chunk_size, page);
    char *memory = tern_allocated(aligned_alloc(page, size), size);
    tern_host_pin(buffer->known.device, memory, size);
    construct_pool(&staging.sends, buffer, &memory);
    construct_pool(&staging.receives, buffer, &memory);
    construct_chunk(&staging.bounce, buffer, &staging.sends, &memory);
    tern_device_copy_open(memory, staging.chunk_size);
}

/* Any thread of the application's may poll, also one that has never used the device. */
static void lock_for(const tern_device_buffer_t *buffer)
{
    static _Thread_local bool has_context;
    if (!has_context)
        tern_host_memtype(buffer->known.address, &(int){0});
    has_context = true;
    tern_lock(&staging.lock);
    if (TERN_UNLIKELY(!staging.chunk_size))
        construct(buffer);
}

static void start_copy(const tern_chunk_t *chunk, bool packs)
{
    tern_host_stream_t *stream = packs ? staging.sends.stream : staging.receives.stream;
    tern_device_copy(chunk->buffer, chunk->data, chunk->size, packs, stream);
    tern_device_check(tern_host_event_record(chunk->buffer->known.device, chunk->event, stream),
                      chunk->buffer, "record an event for a buffer");
}

static bool is_copied(const tern_chunk_t *chunk, bool packs)
{
    int result = tern_host_event_query(chunk->buffer->known.device, chunk->event);
    if (result != OPAL_ERR_RESOURCE_BUSY)
        tern_device_check(result, chunk->buffer, packs ? "copy from a buffer" : "copy to a buffer");
    return result == OPAL_SUCCESS;
}

/* One copy is quicker without an event. */
static void pack_now(tern_device_buffer_t *buffer, char *to, size_t size)
{
    tern_chunk_t *bounce = &staging.bounce;
    bounce->buffer = buffer;
    for (size_t done = 0; done < size; done += bounce->size) {
        bounce->size = tern_min(size - done, staging.chunk_size);
        if (buffer->is_contiguous) {
            tern_device_copy(buffer, bounce->data, bounce->size, true, NULL);
        } else {
            start_copy(bounce, true);
            while (!is_copied(bounce, true))
                tern_pause();
        }
        memcpy(to + done, bounce->data, bounce->size);
    }
}

void tern_staging_pack(tern_device_buffer_t *buffer, char *to, size_t size)
{
    lock_for(buffer);
    pack_now(buffer, to, size);
    tern_unlock(&staging.lock);
}

tern_chunk_t *tern_staging_start_pack(tern_device_buffer_t *buffer, size_t most, bool is_owed)
{
    lock_for(buffer);
    size_t size = tern_min(most, staging.chunk_size);
    tern_chunk_t *chunk = tern_fifo_pop(&staging.sends.free);
    if (chunk) {
        staging.last_start = tern_roughly_now();
        chunk->buffer = buffer;
        chunk->size = size;
        start_copy(chunk, true);
    } else if (is_owed && tern_roughly_now() - staging.last_start > STUCK_AFTER) {
        chunk = tern_malloc(sizeof *chunk + size);
        *chunk = (tern_chunk_t){.data = (char *)(chunk + 1), .size = size, .buffer = buffer};
        pack_now(buffer, chunk->data, size);
    }
    tern_unlock(&staging.lock);
    return chunk;
}

bool tern_staging_is_packed(const tern_chunk_t *chunk)
{
    lock_for(chunk->buffer);
    bool is_packed = is_copied(chunk, true);
    tern_unlock(&staging.lock);
    return is_packed;
}

/* The chunk that was used last is the likeliest to be in a cache. */
void tern_staging_release(tern_chunk_t *chunk)
{
    if (!chunk->is_pinned) {
        free(chunk);
        return;
    }
    tern_lock(&staging.lock);
    tern_fifo_push_front(&staging.sends.free, &chunk->link);
    tern_unlock(&staging.lock);
}

static void close_chunk(tern_device_buffer_t *buffer)
{
    start_copy(buffer->open_chunk, false);
    tern_fifo_push(&staging.in_flight, &buffer->open_chunk->link);
    buffer->chunks_in_flight++;
    buffer->open_chunk = NULL;
}

static bool free_oldest_if_copied(void)
{
    tern_chunk_t *oldest = (tern_chunk_t *)staging.in_flight.first;
    if (!oldest || !is_copied(oldest, false))
        return false;
    oldest->buffer->chunks_in_flight--;
    tern_fifo_push_front(&staging.receives.free, tern_fifo_pop(&staging.in_flight));
    return true;
}

static void open_chunk(tern_device_buffer_t *buffer)
{
    /* More receives are under way than there are chunks, so one is copied before it is full. */
    if (!staging.receives.free.first && !staging.in_flight.first) {
        tern_chunk_t *fullest = staging.receives.chunks;
        for (size_t i = 1; i < staging.chunk_count; i++)
            if (staging.receives.chunks[i].size > fullest->size)
                fullest = &staging.receives.chunks[i];
        close_chunk(fullest->buffer);
    }
    while (!free_oldest_if_copied() && !staging.receives.free.first)
        tern_pause();
    tern_chunk_t *chunk = buffer->open_chunk = tern_fifo_pop(&staging.receives.free);
    chunk->buffer = buffer;
    chunk->size = 0;
}

void tern_staging_unpack(tern_device_buffer_t *buffer, const char *from, size_t size)
{
    lock_for(buffer);
    for (size_t done = 0, part; done < size; done += part) {
        if (!buffer->open_chunk)
            open_chunk(buffer);
        tern_chunk_t *chunk = buffer->open_chunk;
        part = tern_min(size - done, staging.chunk_size - chunk->size);
        memcpy(chunk->data + chunk->size, from + done, part);
        chunk->size += part;
        if (chunk->size == staging.chunk_size)
            close_chunk(buffer);
    }
    tern_unlock(&staging.lock);
}

bool tern_staging_flush(tern_device_buffer_t *buffer, bool may_wait)
{
    lock_for(buffer);
    tern_chunk_t *chunk = buffer->open_chunk;
    if (chunk && may_wait && buffer->is_contiguous && !buffer->chunks_in_flight) {
        tern_device_copy(buffer, chunk->data, chunk->size, false, NULL);
        tern_fifo_push_front(&staging.receives.free, &chunk->link);
        buffer->open_chunk = NULL;
    } else if (chunk) {
        close_chunk(buffer);
    }
    while (buffer->chunks_in_flight && free_oldest_if_copied())
        continue;
    bool is_done = !buffer->chunks_in_flight;
    tern_unlock(&staging.lock);
    return is_done;
}

bool tern_staging_is_backed_up(void)
{
    return (size_t)tern_count_get(&tern_staging_backlog) >
           tern_settings.staging_chunks * tern_settings.staging_chunk_size;
}
