/* Sends stall queries, and collects the replies. Most of a reply is zeros, which do not travel. */
#include "pml/report/query.h"

#include "pml/protocol/packets.h"
#include "pml/report/words.h"
#include "util/clock.h"
#include "util/memory.h"

enum { PIECES = (sizeof(tern_reply_t) + TERN_QUERY_PIECE - 1) / TERN_QUERY_PIECE };

/* Beyond its block, a query follows the waits of any rank up to the first number of ranks in all,
 * and those of the asker itself up to the second. */
enum { MOST_FOLLOWED = TERN_QUERY_BLOCK * 5 / 4, MOST_ASKED = MOST_FOLLOWED + TERN_QUERY_BLOCK };

typedef struct entry {
    tern_reply_t *reply;
    size_t pieces_missing; /* SIZE_MAX before the first */
} entry_t;

static struct {
    tern_table_t entries; /* by rank */
    tern_query_header_t question;
    size_t unanswered;
    int64_t last_news, patience;
} query;

static void send_to(uint32_t rank, const tern_query_header_t *header)
{
    tern_control_send_to(tern_worker_for(0), tern_host_name_of_rank(rank), TERN_TAG_STALL_QUERY,
                         header, sizeof *header);
}

static void add_entry(uint32_t rank, entry_t entry)
{
    entry_t *kept = tern_table_claim(&query.entries, rank)->value = tern_malloc(sizeof *kept);
    *kept = entry;
}

static void query_rank(int32_t rank, size_t most)
{
    if (rank < 0 || (size_t)rank >= tern_host_job_size() || tern_table_find(&query.entries, rank) ||
        query.entries.count >= most)
        return;
    add_entry(rank, (entry_t){tern_calloc(1, sizeof(tern_reply_t)), SIZE_MAX});
    query.unanswered++;
    send_to(rank, &query.question);
}

static void follow_own_wait(void)
{
    int32_t rank = (int32_t)query.question.rank;
    for (size_t steps = 0; steps <= query.entries.count; steps++) {
        const tern_slot_t *slot = tern_table_find(&query.entries, rank);
        const entry_t *entry = slot ? slot->value : NULL;
        if (!entry || entry->pieces_missing)
            break;
        rank = entry->reply->state.awaited;
    }
    query_rank(rank, MOST_ASKED);
}

void tern_query_begin(tern_query_header_t question, tern_reply_t *own, int64_t patience)
{
    question.rank = own->state.rank;
    question.number = query.question.number + 1;
    query.question = question;
    query.unanswered = 0;
    query.patience = patience;
    add_entry(question.rank, (entry_t){own, 0});
    int32_t first = own->state.rank / TERN_QUERY_BLOCK * TERN_QUERY_BLOCK;
    for (int32_t rank = first; rank < first + TERN_QUERY_BLOCK; rank++)
        query_rank(rank, MOST_FOLLOWED);
    query.question.kind = TERN_QUERY_OF_ONE;
    follow_own_wait();
    query.last_news = tern_now();
}

static size_t size_of_piece(size_t piece)
{
    return tern_min(sizeof(tern_reply_t) - piece * TERN_QUERY_PIECE, TERN_QUERY_PIECE);
}

void tern_query_take(const tern_query_header_t *piece)
{
    const tern_slot_t *slot = tern_table_find(&query.entries, piece->rank);
    entry_t *entry = slot ? slot->value : NULL;
    if (!entry || !entry->pieces_missing || piece->number != query.question.number ||
        piece->piece >= PIECES || !piece->piece_count)
        return;
    memcpy((char *)entry->reply + (size_t)piece->piece * TERN_QUERY_PIECE, piece->data,
           size_of_piece(piece->piece));
    query.last_news = tern_now();
    entry->pieces_missing = tern_min(entry->pieces_missing, piece->piece_count) - 1;
    if (entry->pieces_missing)
        return;
    query.unanswered--;
    query_rank(entry->reply->state.awaited, MOST_FOLLOWED);
    follow_own_wait();
}

bool tern_query_is_over(void)
{
    return !query.unanswered || tern_now() - query.last_news > query.patience;
}

/* It has come from the wire, and its names from the application. */
static void make_safe(tern_rank_state_t *state)
{
    state->status = state->status < TERN_STATUSES ? state->status : TERN_SILENT;
    state->line_count = tern_min(state->line_count, TERN_MOST_LINES);
    state->stack.count = tern_min(state->stack.count, TERN_MOST_FRAMES);
    tern_make_printable(state->host, sizeof state->host);
    tern_make_printable(state->window, sizeof state->window);
    tern_make_printable(state->mismatch, sizeof state->mismatch);
    tern_make_printable(state->stack.call, sizeof state->stack.call);
    for (size_t i = 0; i < TERN_MOST_LINES; i++)
        tern_make_printable(state->lines[i], TERN_LINE_SIZE);
    for (size_t i = 0; i < TERN_MOST_FRAMES; i++)
        tern_make_printable(state->stack.frames[i].module, TERN_PATH_SIZE);
}

static int by_rank(const void *a, const void *b)
{
    return (*(tern_reply_t *const *)a)->state.rank - (*(tern_reply_t *const *)b)->state.rank;
}

tern_reply_t **tern_query_replies(size_t *count)
{
    tern_reply_t **all = tern_calloc(query.entries.count, sizeof(tern_reply_t *));
    *count = 0;
    for (size_t at = 0; at < query.entries.capacity; at++) {
        const entry_t *entry = query.entries.slots[at].value;
        if (!entry)
            continue;
        tern_reply_t *reply = all[(*count)++] = entry->reply;
        if (entry->pieces_missing)
            *reply = (tern_reply_t){.state.awaited = TERN_NOBODY};
        reply->state.rank = (int32_t)query.entries.slots[at].key;
        make_safe(&reply->state);
    }
    qsort(all, *count, sizeof(tern_reply_t *), by_rank);
    return all;
}

void tern_query_end(void)
{
    for (size_t at = 0; at < query.entries.capacity; at++) {
        entry_t *entry = query.entries.slots[at].value;
        if (entry)
            free(entry->reply);
        free(entry);
    }
    tern_table_destruct(&query.entries);
}

void tern_query_announce_end(int32_t rank)
{
    send_to(rank, &(tern_query_header_t){.kind = TERN_QUERY_END, .rank = query.question.rank});
}

static bool has_content(const tern_reply_t *reply, size_t piece)
{
    static const char zeros[TERN_QUERY_PIECE];
    return memcmp((const char *)reply + piece * TERN_QUERY_PIECE, zeros, size_of_piece(piece));
}

void tern_query_reply(const tern_query_header_t *question, const tern_reply_t *own)
{
    tern_query_header_t answer = {
        .kind = TERN_QUERY_REPLY, .rank = own->state.rank, .number = question->number};
    for (size_t piece = 0; piece < PIECES; piece++)
        answer.piece_count += has_content(own, piece);
    for (size_t piece = 0; piece < PIECES; piece++) {
        if (!has_content(own, piece))
            continue;
        answer.piece = (uint16_t)piece;
        memcpy(answer.data, (const char *)own + piece * TERN_QUERY_PIECE, size_of_piece(piece));
        send_to(question->rank, &answer);
    }
}
