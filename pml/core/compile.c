/* Turns the host's description of a datatype into runs. A loop over a few blocks becomes one run,
 * any other loop is unrolled, and single blocks that follow each other are gathered in a list. */
#include "pml/core/compile.h"

#include "util/memory.h"

enum {
    MOST_LISTED_ALIKE = 4, /* more evenly spaced blocks are a run of their own */
    MOST_IN_TURN = 1024,   /* blocks */
    MOST_FIELDS = 16,      /* a list of no more blocks is likely one record of many */
    LARGEST_LISTED = 64 << 10,
};

typedef struct compiler {
    tern_plan_t *plan;
    const ompi_datatype_t *datatype;
    size_t run_capacity, block_capacity, most;
    bool is_list_open; /* the last run may take further blocks */
} compiler_t;

TERN_INLINE void *with_room(void *array, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return array;
    *capacity = 2 * count + 4;
    return tern_realloc(array, *capacity * size);
}

static tern_plan_run_t *last_run(const compiler_t *compiler)
{
    return &compiler->plan->runs[compiler->plan->run_count - 1];
}

static void add_run(compiler_t *compiler, tern_blocks_t blocks)
{
    tern_plan_t *plan = compiler->plan;
    plan->runs =
        with_room(plan->runs, plan->run_count, &compiler->run_capacity, sizeof *plan->runs);
    plan->runs[plan->run_count++] = (tern_plan_run_t){.offset = blocks.offset,
                                                      .stride = blocks.stride,
                                                      .count = blocks.count,
                                                      .turn_size = blocks.size,
                                                      .first_block = (uint32_t)plan->block_count,
                                                      .block_count = 1};
    compiler->is_list_open = false;
}

TERN_INLINE void append_to_list(compiler_t *compiler, ptrdiff_t offset, size_t end)
{
    tern_plan_t *plan = compiler->plan;
    plan->blocks =
        with_room(plan->blocks, plan->block_count, &compiler->block_capacity, sizeof *plan->blocks);
    plan->blocks[plan->block_count++] = (tern_plan_block_t){(int32_t)offset, (uint32_t)end};
}

TERN_INLINE void add_block(compiler_t *compiler, ptrdiff_t offset, size_t size)
{
    tern_plan_run_t *run = compiler->is_list_open ? last_run(compiler) : NULL;
    if (!run || size > LARGEST_LISTED || run->turn_size > TERN_GIB ||
        labs(offset - run->offset) > (long)TERN_GIB) {
        add_run(compiler, (tern_blocks_t){offset, 0, size, 1});
        compiler->is_list_open = size <= LARGEST_LISTED;
        if (compiler->is_list_open)
            append_to_list(compiler, 0, size);
        return;
    }
    run->turn_size += size;
    run->block_count++;
    append_to_list(compiler, offset - run->offset, run->turn_size);
}

TERN_INLINE void add_blocks(compiler_t *compiler, tern_blocks_t blocks, bool must_list)
{
    if (!blocks.size || !blocks.count)
        return;
    if (blocks.count > MOST_LISTED_ALIKE && !must_list) {
        add_run(compiler, blocks);
        return;
    }
    for (size_t i = 0; i < blocks.count; i++)
        add_block(compiler, blocks.offset + (ptrdiff_t)i * blocks.stride, blocks.size);
}

/* Tells whether the entries are a few blocks, and no loop. */
static bool fits_turn(const compiler_t *compiler, size_t first, size_t end)
{
    size_t count = 0;
    for (size_t index = first; index < end && count <= MOST_IN_TURN; index++) {
        tern_entry_t entry = tern_host_entry(compiler->datatype, index);
        if (entry.is_loop)
            return false;
        count += entry.blocks.count;
    }
    return count <= MOST_IN_TURN;
}

static bool add_entries(compiler_t *compiler, size_t first, size_t end, ptrdiff_t origin,
                        bool must_list);

// NOLINTNEXTLINE(misc-no-recursion): as deep as the application has nested its types
static bool add_loop(compiler_t *compiler, size_t first, tern_entry_t loop, ptrdiff_t origin)
{
    size_t done = 0;
    if (loop.blocks.count > 1 && fits_turn(compiler, first, loop.end)) {
        size_t runs_before = compiler->plan->run_count;
        compiler->is_list_open = false;
        if (!add_entries(compiler, first, loop.end, origin, true))
            return false;
        done = 1;
        if (compiler->plan->run_count == runs_before + 1) {
            last_run(compiler)->count = loop.blocks.count;
            last_run(compiler)->stride = loop.blocks.stride;
            compiler->is_list_open = false;
            return true;
        }
    }
    for (; done < loop.blocks.count; done++)
        if (!add_entries(compiler, first, loop.end, origin + (ptrdiff_t)done * loop.blocks.stride,
                         false))
            return false;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool add_entries(compiler_t *compiler, size_t first, size_t end, ptrdiff_t origin,
                        bool must_list)
{
    for (size_t index = first; index < end;) {
        tern_entry_t entry = tern_host_entry(compiler->datatype, index);
        entry.blocks.offset += origin;
        if (!entry.is_loop)
            add_blocks(compiler, entry.blocks, must_list);
        else if (!add_loop(compiler, index + 1, entry, origin))
            return false;
        if (tern_plan_bytes(compiler->plan) > compiler->most)
            return false;
        index = entry.next;
    }
    return true;
}

static uint32_t size_of_block(const tern_plan_block_t *list, size_t index)
{
    return list[index].end - (index ? list[index - 1].end : 0);
}

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
    while (b) {
        uint32_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Returns a size into which the blocks can be cut with little more moves than they are, or zero.
 * The host merges blocks that touch, and a loop over blocks of one size has no branch to miss. */
static size_t unit_of(const tern_plan_run_t *run, const tern_plan_block_t *list)
{
    uint32_t unit = list[0].end;
    for (size_t i = 1; i < run->block_count; i++)
        unit = common_divisor(size_of_block(list, i), unit);
    size_t pieces = run->turn_size / unit;
    return pieces == run->block_count || (run->count == 1 && run->block_count > MOST_FIELDS &&
                                          pieces <= 3 * (size_t)run->block_count)
               ? unit
               : 0;
}

/* The run's list moves to `end`, which is no earlier than its old end, and is cut on the way. */
static void cut_list(tern_plan_t *plan, tern_plan_run_t *run, size_t end)
{
    const tern_plan_block_t *list = plan->blocks + run->first_block;
    size_t at = end;
    for (size_t i = run->block_count; i--;) {
        tern_plan_block_t block = list[i];
        size_t size = size_of_block(list, i), step = run->block_size ? run->block_size : size;
        for (; size; size -= step, block.end -= (uint32_t)step)
            plan->blocks[--at] =
                (tern_plan_block_t){block.offset + (int32_t)(size - step), block.end};
    }
    run->first_block = (uint32_t)at;
    run->block_count = (uint32_t)(end - at);
}

static size_t added_by_cut(const tern_plan_run_t *run)
{
    return run->block_size ? run->turn_size / run->block_size - run->block_count : 0;
}

/* Gives each list blocks of one size, where that is possible within the bound. */
static void unify_lists(tern_plan_t *plan, size_t most)
{
    size_t spare = (most - tern_plan_bytes(plan)) / sizeof *plan->blocks, added = 0;
    for (tern_plan_run_t *run = plan->runs; run < plan->runs + plan->run_count; run++) {
        run->block_size = run->block_count > 1 ? unit_of(run, plan->blocks + run->first_block) : 0;
        if (added + added_by_cut(run) > spare)
            run->block_size = 0;
        added += added_by_cut(run);
    }
    plan->block_count += added;
    if (plan->block_count)
        plan->blocks = tern_realloc(plan->blocks, plan->block_count * sizeof *plan->blocks);
    for (tern_plan_run_t *run = plan->runs + plan->run_count; added && run-- > plan->runs;) {
        size_t end = run->first_block + run->block_count + added;
        added -= added_by_cut(run);
        if (run->block_count > 1)
            cut_list(plan, run, end);
    }
}

/* The elements of a type of one run may be further turns of that run. */
static void join_elements(tern_plan_t *plan)
{
    tern_plan_run_t *run = plan->runs;
    if (plan->run_count > 1 ||
        (run->count > 1 && (ptrdiff_t)run->count * run->stride != plan->extent))
        return;
    if (run->count == 1)
        run->stride = plan->extent;
    run->count = SIZE_MAX / run->turn_size;
    plan->size = run->count * run->turn_size;
}

bool tern_plan_compile(tern_plan_t *plan, const ompi_datatype_t *datatype, size_t most)
{
    *plan = (tern_plan_t){.extent = datatype->super.ub - datatype->super.lb};
    compiler_t compiler = {plan, datatype, .most = most};
    if (!add_entries(&compiler, 0, tern_host_entry_count(datatype), 0, false)) {
        tern_plan_destruct(plan);
        return false;
    }
    unify_lists(plan, most);
    plan->runs = tern_realloc(plan->runs, plan->run_count * sizeof *plan->runs);
    for (tern_plan_run_t *run = plan->runs; run < plan->runs + plan->run_count; run++) {
        run->start = plan->size;
        plan->size += run->count * run->turn_size;
    }
    join_elements(plan);
    return true;
}

void tern_plan_destruct(tern_plan_t *plan)
{
    free(plan->runs);
    free(plan->blocks);
}
