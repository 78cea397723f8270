/* Sends stall queries, and collects the replies. */
#include "pml/report/query.h"

#include "pml/protocol/packets.h"
#include "util/clock.h"
#include "util/memory.h"

typedef struct reply {
    tern_rank_state_t rank_state;
    size_t lines_missing;
} reply_t;

static struct {
    tern_table_t replies; /* by rank */
    tern_query_header_t question;
    size_t unanswered;
    int64_t last_news;
} query;

static void send_to(uint32_t rank, const tern_query_header_t *header)
{
    tern_control_send_to(tern_worker_for(0), tern_host_name_of_rank(rank), TERN_TAG_STALL_QUERY,
                         header, sizeof *header);
}

static reply_t *add_reply(int32_t rank)
{
    reply_t *reply = tern_calloc(1, sizeof *reply);
    reply->rank_state.rank = rank;
    tern_table_claim(&query.replies, rank)->value = reply;
    return reply;
}

static void query_rank(int32_t rank, tern_query_kind_t kind)
{
    if (rank < 0 || (size_t)rank >= tern_host_job_size() || tern_table_find(&query.replies, rank) ||
        query.replies.count >= TERN_QUERY_BLOCK + TERN_QUERY_BLOCK / 4)
        return;
    add_reply(rank)->lines_missing = SIZE_MAX;
    query.unanswered++;
    query.question.kind = kind;
    send_to(rank, &query.question);
}

void tern_query_begin(const tern_rank_state_t *own, bool of_block, int64_t threshold)
{
    query.question = (tern_query_header_t){
        .rank = own->rank, .number = query.question.number + 1, .threshold = threshold};
    query.unanswered = 0;
    add_reply(own->rank)->rank_state = *own;
    int32_t first = own->rank / TERN_QUERY_BLOCK * TERN_QUERY_BLOCK;
    for (int32_t rank = first; of_block && rank < first + TERN_QUERY_BLOCK; rank++)
        query_rank(rank, TERN_QUERY_OF_BLOCK);
    query_rank(own->awaited, TERN_QUERY_OF_ONE);
    query.last_news = tern_now();
}

void tern_query_take(const tern_query_header_t *answer)
{
    const tern_slot_t *slot = tern_table_find(&query.replies, answer->rank);
    reply_t *reply = slot ? slot->value : NULL;
    if (!reply || !reply->lines_missing || answer->number != query.question.number ||
        answer->line >= answer->line_count || answer->line_count > TERN_MOST_LINES)
        return;
    tern_rank_state_t *rank_state = &reply->rank_state;
    snprintf(rank_state->lines[answer->line], TERN_LINE_SIZE, "%.*s", TERN_LINE_SIZE - 1,
             answer->text);
    tern_make_printable(rank_state->lines[answer->line]);
    query.last_news = tern_now();
    reply->lines_missing = tern_min(reply->lines_missing, answer->line_count) - 1;
    if (reply->lines_missing)
        return;
    query.unanswered--;
    rank_state->line_count = answer->line_count;
    rank_state->state = answer->is_stalled ? TERN_STALLED : TERN_MOVING;
    rank_state->awaited = answer->awaited < 0 ? TERN_NOBODY : answer->awaited;
    if (answer->is_stalled)
        query_rank(answer->awaited, TERN_QUERY_OF_ONE);
}

bool tern_query_is_over(void)
{
    return !query.unanswered || tern_now() - query.last_news > TERN_SECOND;
}

static int by_rank(const void *a, const void *b)
{
    return (*(tern_rank_state_t *const *)a)->rank - (*(tern_rank_state_t *const *)b)->rank;
}

void tern_query_end(FILE *stream)
{
    tern_rank_state_t **all = tern_calloc(query.replies.count + 1, sizeof(tern_rank_state_t *));
    size_t count = 0;
    for (size_t at = 0; at < query.replies.capacity; at++)
        if (query.replies.slots[at].value)
            all[count++] = query.replies.slots[at].value;
    qsort(all, count, sizeof(tern_rank_state_t *), by_rank);
    if (stream)
        tern_rank_states_write(stream, all, count);
    while (count)
        free(all[--count]);
    free(all);
    tern_table_destruct(&query.replies);
}

void tern_query_reply(const tern_query_header_t *question, const tern_rank_state_t *own)
{
    tern_query_header_t answer = {.kind = TERN_QUERY_REPLY,
                                  .is_stalled = own->state == TERN_STALLED,
                                  .rank = own->rank,
                                  .number = question->number,
                                  .awaited = own->awaited};
    answer.line_count = answer.is_stalled ? own->line_count : 1;
    for (; answer.line < answer.line_count; answer.line++) {
        snprintf(answer.text, sizeof answer.text, "%s", own->lines[answer.line]);
        send_to(question->rank, &answer);
    }
}
