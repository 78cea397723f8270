/* Compiles plans when they are worth it, bounds their memory, and frees them with their types. */
#include "pml/core/plans.h"

#include "pml/core/compile.h"
#include "pml/match/chain.h"
#include "util/memory.h"

/* A plan may take this many bytes more than the host's description, which has 32 for an entry. */
enum { MOST_BEYOND_DESCRIPTION = 256 << 10, ENTRY_SIZE = 32, MOST_IN_ALL = 64 << 20 };

/* A type that has no plan has one of these in its `pml_data`. */
enum { UNUSED, USED_ONCE, TOO_LARGE };

typedef struct cached_plan {
    tern_link_t link;
    tern_layout_t layout;
    tern_count_t references; /* the type's and the buffers' */
    ompi_datatype_t *datatype;
    tern_plan_t plan;
} cached_plan_t;

tern_count_t tern_plans_bytes, tern_plans_compiled;

/* The lock guards the chain, and every change of a type's `pml_data` and class. */
static tern_lock_t lock;
static void *all_plans;

static uint64_t state_of(const ompi_datatype_t *datatype)
{
    return __atomic_load_n(&datatype->pml_data, __ATOMIC_ACQUIRE);
}

static cached_plan_t *plan_in(uint64_t state)
{
    return (cached_plan_t *)(uintptr_t)state; // NOLINT(performance-no-int-to-ptr)
}

static int64_t bytes_of(const cached_plan_t *cached)
{
    return (int64_t)(sizeof *cached + tern_plan_bytes(&cached->plan));
}

void tern_plans_release(tern_layout_t *layout)
{
    cached_plan_t *cached = TERN_CONTAINER_OF(layout, cached_plan_t, layout);
    if (!tern_count_release(&cached->references))
        return;
    tern_count_add(&tern_plans_bytes, -bytes_of(cached));
    tern_plan_destruct(&cached->plan);
    free(cached);
}

static void detach(ompi_datatype_t *datatype)
{
    cached_plan_t *cached = plan_in(state_of(datatype));
    tern_lock(&lock);
    tern_chain_remove(&all_plans, &cached->link);
    datatype->pml_data = UNUSED;
    datatype->super.super.obj_class = OBJ_CLASS(ompi_datatype_t);
    tern_unlock(&lock);
    tern_plans_release(&cached->layout);
}

/* A type that has a plan is moved to this subclass, which only adds a destructor. An attribute
 * would cost a hash table for each type, and the host does not delete those of its own types. */
typedef ompi_datatype_t planned_datatype_t;
static OBJ_CLASS_INSTANCE(planned_datatype_t, ompi_datatype_t, NULL, detach);

/* Returns the type's new state. */
static uint64_t compile(ompi_datatype_t *datatype)
{
    cached_plan_t *cached = tern_malloc(sizeof *cached);
    *cached = (cached_plan_t){.layout = {&cached->plan}, .references = 1, .datatype = datatype};
    size_t left = MOST_IN_ALL - tern_min((size_t)tern_count_get(&tern_plans_bytes), MOST_IN_ALL);
    size_t most = MOST_BEYOND_DESCRIPTION + ENTRY_SIZE * tern_host_entry_count(datatype);
    if (!tern_plan_compile(&cached->plan, datatype, tern_min(most, left))) {
        free(cached);
        return TOO_LARGE;
    }
    tern_count_add(&tern_plans_bytes, bytes_of(cached));
    tern_count_add(&tern_plans_compiled, 1);
    tern_chain_append(&all_plans, &cached->link);
    opal_class_initialize(OBJ_CLASS(planned_datatype_t));
    datatype->super.super.obj_class = OBJ_CLASS(planned_datatype_t);
    return (uintptr_t)cached;
}

/* Many programs make a type for one message, and a short one does not repay the allocations. */
static TERN_COLD uint64_t advance(ompi_datatype_t *datatype, size_t count)
{
    enum { BYTES_TO_REPAY = 4096 };
    tern_lock(&lock);
    uint64_t state = state_of(datatype);
    if (state == UNUSED && count * datatype->super.size < BYTES_TO_REPAY)
        state = USED_ONCE;
    else if (state < TOO_LARGE)
        state = compile(datatype);
    __atomic_store_n(&datatype->pml_data, state, __ATOMIC_RELEASE);
    tern_unlock(&lock);
    return state;
}

tern_layout_t *tern_plans_acquire(ompi_datatype_t *datatype, size_t count)
{
    uint64_t state = state_of(datatype);
    if (TERN_UNLIKELY(state < TOO_LARGE))
        state = advance(datatype, count);
    if (state <= TOO_LARGE)
        return NULL;
    tern_count_add(&plan_in(state)->references, 1);
    return &plan_in(state)->layout;
}

void tern_plans_destruct(void)
{
    while (all_plans)
        detach(((cached_plan_t *)all_plans)->datatype);
}
