#include "pml/report/inquiry.h"

#include "pml/engine/task.h"
#include "util/clock.h"
#include "util/memory.h"

typedef struct witness {
    tern_situation_t situation;
    size_t lines_missing;
} witness_t;

static struct {
    tern_table_t witnesses; /* by rank */
    tern_inquiry_header_t question;
    size_t unanswered;
    int64_t last_news;
} inquiry;

static void send_to(uint32_t rank, const tern_inquiry_header_t *header)
{
    tern_control_send_to(tern_host_self()->proc_name.jobid, rank, TERN_TAG_INQUIRY, header,
                         sizeof *header);
}

static witness_t *add_witness(int32_t rank)
{
    witness_t *witness = tern_calloc(1, sizeof *witness);
    witness->situation.rank = rank;
    tern_table_claim(&inquiry.witnesses, rank)->value = witness;
    return witness;
}

static void ask(int32_t rank, tern_inquiry_kind_t kind)
{
    if (rank < 0 || (size_t)rank >= tern_host_job_size() ||
        tern_table_find(&inquiry.witnesses, rank) ||
        inquiry.witnesses.count >= TERN_INQUIRY_BLOCK + TERN_INQUIRY_BLOCK / 4)
        return;
    add_witness(rank)->lines_missing = SIZE_MAX;
    inquiry.unanswered++;
    inquiry.question.kind = kind;
    send_to(rank, &inquiry.question);
}

void tern_inquiry_begin(const tern_situation_t *own, bool of_block, int64_t threshold)
{
    inquiry.question = (tern_inquiry_header_t){
        .rank = own->rank, .number = inquiry.question.number + 1, .threshold = threshold};
    inquiry.unanswered = 0;
    add_witness(own->rank)->situation = *own;
    int32_t first = own->rank / TERN_INQUIRY_BLOCK * TERN_INQUIRY_BLOCK;
    for (int32_t rank = first; of_block && rank < first + TERN_INQUIRY_BLOCK; rank++)
        ask(rank, TERN_INQUIRY_OF_BLOCK);
    ask(own->awaited, TERN_INQUIRY_OF_ONE);
    inquiry.last_news = tern_now();
}

void tern_inquiry_take(const tern_inquiry_header_t *answer)
{
    const tern_slot_t *slot = tern_table_find(&inquiry.witnesses, answer->rank);
    witness_t *witness = slot ? slot->value : NULL;
    if (!witness || !witness->lines_missing || answer->number != inquiry.question.number ||
        answer->line >= answer->line_count || answer->line_count > TERN_MOST_LINES)
        return;
    tern_situation_t *situation = &witness->situation;
    snprintf(situation->lines[answer->line], TERN_LINE_SIZE, "%.*s", TERN_LINE_SIZE - 1,
             answer->text);
    tern_make_printable(situation->lines[answer->line]);
    inquiry.last_news = tern_now();
    witness->lines_missing = tern_min(witness->lines_missing, answer->line_count) - 1;
    if (witness->lines_missing)
        return;
    inquiry.unanswered--;
    situation->line_count = answer->line_count;
    situation->state = answer->is_stalled ? TERN_STALLED : TERN_MOVING;
    situation->awaited = answer->awaited < 0 ? TERN_NOBODY : answer->awaited;
    if (answer->is_stalled)
        ask(answer->awaited, TERN_INQUIRY_OF_ONE);
}

bool tern_inquiry_is_over(void)
{
    return !inquiry.unanswered || tern_now() - inquiry.last_news > TERN_SECOND;
}

static int by_rank(const void *a, const void *b)
{
    return (*(tern_situation_t *const *)a)->rank - (*(tern_situation_t *const *)b)->rank;
}

void tern_inquiry_end(FILE *stream)
{
    tern_situation_t **all = tern_calloc(inquiry.witnesses.count + 1, sizeof(tern_situation_t *));
    size_t count = 0;
    for (size_t at = 0; at < inquiry.witnesses.capacity; at++)
        if (inquiry.witnesses.slots[at].value)
            all[count++] = inquiry.witnesses.slots[at].value;
    qsort(all, count, sizeof(tern_situation_t *), by_rank);
    if (stream)
        tern_situations_write(stream, all, count);
    while (count)
        free(all[--count]);
    free(all);
    tern_table_destruct(&inquiry.witnesses);
}

void tern_inquiry_answer(const tern_inquiry_header_t *question, const tern_situation_t *own)
{
    tern_inquiry_header_t answer = {.kind = TERN_INQUIRY_ANSWER,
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
