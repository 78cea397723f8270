/* Checks the frames' headers, and puts together the frames that came in pieces. */
#include "btl/tcp/stream.h"

#include <string.h>

static const char *fault_of(const tern_tcp_frame_t *frame)
{
    static const size_t limits[TERN_TCP_KINDS] = {[TERN_TCP_PACKET] = TERN_TCP_PACKET_LIMIT,
                                                  [TERN_TCP_PUT] = TERN_TCP_SLICE_LIMIT,
                                                  [TERN_TCP_NOTIFIED_PUT] = TERN_TCP_SLICE_LIMIT,
                                                  [TERN_TCP_GET_REPLY] = TERN_TCP_SLICE_LIMIT};
    if (!frame->kind || frame->kind >= TERN_TCP_KINDS || frame->reserved)
        return "a frame of an unknown kind";
    if (frame->size > limits[frame->kind] ||
        (!frame->size && frame->kind != TERN_TCP_PACKET && limits[frame->kind]))
        return "a frame of the wrong length";
    return NULL;
}

static void finish(tern_tcp_stream_t *stream, const tern_tcp_consumer_t *consumer,
                   const void *payload)
{
    uint8_t kind = stream->header.frame.kind;
    stream->has_ended = kind == TERN_TCP_GOODBYE || kind == TERN_TCP_FINAL_GOODBYE;
    stream->header_filled = 0;
    consumer->take(stream, &stream->header, payload);
    stream->payload = NULL;
}

typedef struct input {
    const char *at;
    size_t left;
} input_t;

static const char *skip(input_t *input, size_t size)
{
    input->at += size;
    input->left -= size;
    return input->at - size;
}

/* Returns whether the header has so many bytes now. */
TERN_INLINE bool fill_header(tern_tcp_stream_t *stream, input_t *input, size_t wanted)
{
    if (stream->header_filled >= wanted)
        return true;
    size_t size = tern_min(wanted - stream->header_filled, input->left);
    memcpy((char *)&stream->header + stream->header_filled, skip(input, size), size);
    stream->header_filled += size;
    return stream->header_filled == wanted;
}

static void begin_payload(tern_tcp_stream_t *stream, const tern_tcp_consumer_t *consumer,
                          input_t *input)
{
    const tern_tcp_frame_t *frame = &stream->header.frame;
    size_t size = tern_min(frame->size, input->left);
    const char *payload = skip(input, size);
    stream->padding = tern_tcp_padding(frame->size);
    stream->missing = frame->size - size;
    if (frame->size && (stream->missing || frame->kind != TERN_TCP_PACKET)) {
        stream->payload = consumer->place(stream, &stream->header);
        payload = memcpy(stream->payload, payload, size);
    }
    if (!stream->missing)
        finish(stream, consumer, payload);
}

const char *tern_tcp_stream_parse(tern_tcp_stream_t *stream, const tern_tcp_consumer_t *consumer,
                                  const char *buffer, size_t size)
{
    size_t placed = tern_min(stream->missing, size);
    stream->missing -= placed;
    if (placed && !stream->missing)
        finish(stream, consumer, stream->payload);

    for (input_t input = {buffer, size - placed}; input.left;) {
        if (stream->padding) {
            size_t skipped = tern_min(stream->padding, input.left);
            skip(&input, skipped);
            stream->padding -= skipped;
            continue;
        }
        if (stream->has_ended)
            return "bytes after a goodbye";
        if (!fill_header(stream, &input, sizeof(tern_tcp_frame_t)))
            break;
        const char *fault = fault_of(&stream->header.frame);
        if (fault)
            return fault;
        if (fill_header(stream, &input, tern_tcp_header_size(stream->header.frame.kind)))
            begin_payload(stream, consumer, &input);
    }
    return NULL;
}
