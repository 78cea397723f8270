/* Windows of each flavor, and epochs of each kind, for the tests of one-sided calls. */
#pragma once

#include "test/support/pair.h"

typedef enum { CREATED, ALLOCATED, DYNAMIC, FLAVORS } flavor_t;
typedef enum { FENCE, POST_AND_START, LOCK_EACH, LOCK_ALL, EPOCHS } epoch_t;

typedef struct window {
    MPI_Win handle;
    flavor_t flavor;
    unsigned char *memory;
    MPI_Aint *bases; /* the displacement of each rank's memory */
} window_t;

static inline window_t window_open(flavor_t flavor, size_t size)
{
    window_t window = {.flavor = flavor, .bases = zeroed(ranks * sizeof(MPI_Aint))};
    if (flavor == ALLOCATED) {
        MPI_Win_allocate((MPI_Aint)size, 1, MPI_INFO_NULL, WORLD, &window.memory, &window.handle);
        memset(window.memory, 0, size);
    } else if (flavor == CREATED) {
        window.memory = zeroed(size);
        MPI_Win_create(window.memory, (MPI_Aint)size, 1, MPI_INFO_NULL, WORLD, &window.handle);
    } else {
        window.memory = zeroed(size);
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.handle);
        MPI_Win_attach(window.handle, window.memory, (MPI_Aint)size);
        MPI_Get_address(window.memory, &window.bases[rank]);
    }
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, window.bases, 1, MPI_AINT, WORLD);
    return window;
}

static inline void window_close(window_t *window)
{
    MPI_Barrier(WORLD);
    if (window->flavor == DYNAMIC)
        MPI_Win_detach(window->handle, window->memory);
    MPI_Win_free(&window->handle);
    if (window->flavor != ALLOCATED)
        free(window->memory);
    free(window->bases);
}

/* Every rank may access every rank, itself too. What it has stored before is seen by all. */
static inline void epoch_open(epoch_t epoch, const window_t *window)
{
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window->handle);
    } else if (epoch == POST_AND_START) {
        MPI_Win_post(all, 0, window->handle);
        MPI_Win_start(all, 0, window->handle);
    } else {
        MPI_Barrier(WORLD);
        if (epoch == LOCK_ALL)
            MPI_Win_lock_all(0, window->handle);
        for (int target = 0; epoch == LOCK_EACH && target < ranks; target++)
            MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->handle);
    }
    MPI_Group_free(&all);
}

/* Afterwards all ranks' accesses to this one are complete. */
static inline void epoch_close(epoch_t epoch, const window_t *window)
{
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    } else if (epoch == POST_AND_START) {
        MPI_Win_complete(window->handle);
        MPI_Win_wait(window->handle);
    } else {
        if (epoch == LOCK_ALL)
            MPI_Win_unlock_all(window->handle);
        for (int target = 0; epoch == LOCK_EACH && target < ranks; target++)
            MPI_Win_unlock(target, window->handle);
        MPI_Barrier(WORLD);
    }
}

static inline int thread_level(void)
{
    return getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
}
