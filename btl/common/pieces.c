/* Operations that are longer than the device takes, or for which it has no room yet. They are kept
 * rather than refused, because ob1 tries again only after some other completion. */
#include "btl/common/rma.h"
#include "util/memory.h"

typedef struct division {
    tern_fifo_item_t link;
    tern_rma_t whole;
    size_t issued;
    tern_count_t references; /* pieces under way, and one until all are */
} division_t;

static void release(tern_btl_t *btl, division_t *division)
{
    if (!tern_count_release(&division->references))
        return;
    tern_rma_complete(btl, &division->whole);
    free(division);
}

static void on_piece(mca_btl_base_module_t *module, tern_endpoint_t *endpoint, void *local,
                     mca_btl_base_registration_handle_t *handle, void *context, void *data,
                     int status)
{
    (void)endpoint, (void)local, (void)handle, (void)context, (void)status;
    release(tern_btl_of(module), data);
}

static bool issue_next(tern_btl_t *btl, division_t *division)
{
    tern_rma_t piece = division->whole;
    piece.local = piece.local ? piece.local + division->issued : NULL;
    piece.remote += division->issued;
    piece.size = tern_min(piece.size - division->issued, btl->module.super.btl_put_limit);
    piece.callback = on_piece;
    piece.data = division;
    tern_count_add(&division->references, 1);
    bool issued = tern_rma_issue(btl, &piece);
    if (issued)
        division->issued += piece.size;
    else
        tern_count_add(&division->references, -1);
    return issued;
}

static int advance(tern_btl_t *btl, division_t *division)
{
    int count = 0;
    for (; division->issued < division->whole.size; count++) {
        if (issue_next(btl, division))
            continue;
        tern_lock(&btl->blocked_lock);
        tern_fifo_push(&btl->waiting_rma, &division->link);
        tern_unlock(&btl->blocked_lock);
        return count;
    }
    tern_count_add(&btl->waiting_rma_count, -1);
    release(btl, division);
    return count;
}

void tern_rma_divide(tern_btl_t *btl, const tern_rma_t *rma)
{
    division_t *division = tern_malloc(sizeof *division);
    *division = (division_t){.whole = *rma, .references = 1};
    tern_count_add(&btl->rma_under_way, 1);
    tern_count_add(&btl->waiting_rma_count, 1);
    advance(btl, division);
}

int tern_rma_retry_waiting(tern_btl_t *btl)
{
    tern_lock(&btl->blocked_lock);
    tern_fifo_t waiting = tern_fifo_take_all(&btl->waiting_rma);
    tern_unlock(&btl->blocked_lock);
    int count = 0;
    for (division_t *division; (division = tern_fifo_pop(&waiting));)
        count += advance(btl, division);
    return count;
}
