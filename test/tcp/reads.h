/* Feeds a stream as the poll does, with bytes from memory in place of a socket's. */
#pragma once

#include <string.h>

#include "btl/tcp/stream.h"
#include "util/memory.h"

/* It is one read. The buffer is no longer than needed, so that a sanitizer sees an overrun. */
static inline const char *read_bytes(tern_tcp_stream_t *stream, const tern_tcp_consumer_t *consumer,
                                     const char *bytes, size_t size)
{
    static char *buffer; /* a consumer may jump out of here */
    struct iovec target = tern_tcp_stream_target(stream);
    size_t placed = tern_min(target.iov_len, size), offset = tern_tcp_stream_offset(stream);
    if (placed)
        memcpy(target.iov_base, bytes, placed);
    free(buffer);
    buffer = tern_malloc(tern_max(offset + size - placed, 1));
    memcpy(buffer + offset, bytes + placed, size - placed);
    return tern_tcp_stream_parse(stream, consumer, buffer + offset, size);
}
