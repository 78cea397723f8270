/* pml_dump: a communicator's matching state, on standard error. */
#include <inttypes.h>

#include "pml/protocol/message.h"
#include "pml/report/state.h"

static void dump_posted(const tern_posted_entry_t *entry, void *stream)
{
    fprintf(stream, "  posted: source %d, tag %d, %zu bytes\n", entry->wanted.source,
            entry->wanted.tag, ((const tern_request_t *)entry)->buffer.size);
}

static void dump_unexpected(const tern_unexpected_entry_t *entry, void *stream)
{
    const tern_message_t *message = (const tern_message_t *)entry;
    fprintf(stream, "  unexpected: source %d, tag %d, %zu bytes, sequence %" PRIu32 "\n",
            entry->envelope.source, entry->envelope.tag, tern_message_size(message),
            message->sequence);
}

static void dump_range(uint32_t first, uint32_t last, void *stream)
{
    fprintf(stream, " %" PRIu32 "-%" PRIu32, first, last);
}

int tern_dump(ompi_communicator_t *comm, int verbose)
{
    TERN_CALL_SCOPE;
    (void)verbose;
    /* It is written in one piece, so that the ranks' dumps do not mix. */
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return OMPI_ERR_OUT_OF_RESOURCE;
    tern_context_t *context = tern_context_of(comm);
    fprintf(stream, "tern: rank %d of %s (context %" PRIu32 "); -1 is a wildcard\n",
            ompi_comm_rank(comm), comm->c_name, context->header.context);

    tern_lock(&context->lock);
    tern_posted_visit(&context->posted, dump_posted, stream);
    tern_unexpected_visit(&context->unexpected, dump_unexpected, stream);
    for (const tern_comm_peer_t *comm_peer = context->first_peer; comm_peer;
         comm_peer = comm_peer->next) {
        if (!comm_peer->early.ranges)
            continue;
        fprintf(stream, "  cant-match: source %d, awaiting %" PRIu32 ", holding", comm_peer->rank,
                comm_peer->next_to_match);
        tern_cant_match_visit(&comm_peer->early, dump_range, stream);
        fputc('\n', stream);
    }
    tern_unlock(&context->lock);

    fclose(stream);
    fputs(text, stderr);
    free(text);
    return OMPI_SUCCESS;
}
