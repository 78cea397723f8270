/* Cuts a connection's bytes into frames, wherever the reads happen to end. It is plain C. */
#pragma once

#include <sys/uio.h>

#include "btl/tcp/wire.h"
#include "util/base.h"

typedef struct tern_tcp_stream tern_tcp_stream_t;

typedef struct tern_tcp_consumer {
    /* Returns where the payload belongs. It is not asked for a packet that has come in one read. */
    void *(*place)(tern_tcp_stream_t *stream, const tern_tcp_header_t *header);
    /* Takes a whole frame. Only the kinds that have a range have a valid one. */
    void (*take)(tern_tcp_stream_t *stream, const tern_tcp_header_t *header, const void *payload);
} tern_tcp_consumer_t;

/* All zeros is one at its beginning. */
struct tern_tcp_stream {
    tern_tcp_header_t header;
    size_t header_filled;
    char *payload;
    size_t missing; /* of the payload */
    size_t padding; /* still to be skipped */
    bool has_ended; /* with a goodbye */
};

/* A read should fill this first, and then a buffer. It is empty between two payloads. */
static inline struct iovec tern_tcp_stream_target(const tern_tcp_stream_t *stream)
{
    return (struct iovec){
        stream->missing ? stream->payload + stream->header.frame.size - stream->missing : NULL,
        stream->missing};
}

/* A read that begins so far into an aligned buffer leaves the packets in it aligned. */
static inline size_t tern_tcp_stream_offset(const tern_tcp_stream_t *stream)
{
    return (stream->padding   ? 8 - stream->padding
            : stream->missing ? 0
                              : stream->header_filled) %
           8;
}

/* Takes the `size` bytes of such a read, and returns the fault if they cannot be a stream's. */
const char *tern_tcp_stream_parse(tern_tcp_stream_t *stream, const tern_tcp_consumer_t *consumer,
                                  const char *buffer, size_t size);
