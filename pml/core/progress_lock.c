/* The slow sides of the lock between the application and the progress thread. */
#include "pml/core/progress_lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"

tern_progress_lock_t tern_progress_lock = {.mutex = PTHREAD_MUTEX_INITIALIZER};
static tern_progress_lock_t *const lock = &tern_progress_lock;

void tern_progress_lock_construct(void (*on_return)(void))
{
    lock->is_in_call = tern_threaded();
    lock->on_return = on_return;
}

/* With threads the caller may hold a lock for which the progress thread spins, so it cannot wait.
 * It tries again in its next call, or in the next turn that its wait gives the host. */
void tern_progress_lock_take_back(void)
{
    if (!tern_count_get(&lock->wanted_since))
        tern_count_set(&lock->wanted_since, tern_now());
    if (lock->is_exclusive) {
        pthread_mutex_lock(&lock->mutex);
    } else if (pthread_mutex_trylock(&lock->mutex)) {
        lock->is_wanted = true;
        return;
    }
    if (lock->is_taken) {
        lock->on_return();
        atomic_store_explicit(&lock->is_wanted, false, memory_order_relaxed);
        atomic_store_explicit(&lock->is_taken, false, memory_order_relaxed);
    }
    pthread_mutex_unlock(&lock->mutex);
}

void tern_progress_lock_pause(void)
{
    lock->is_wanted = true;
    pthread_mutex_lock(&lock->mutex);
    lock->is_wanted = false;
}

void tern_progress_lock_resume(void)
{
    pthread_mutex_unlock(&lock->mutex);
}

bool tern_progress_lock_register(void)
{
    return !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

static bool is_in_call(void)
{
    return (lock->is_taken ? lock->is_exclusive : !tern_threaded()) &&
           atomic_load_explicit(&lock->is_in_call, memory_order_acquire);
}

bool tern_progress_lock_take(void)
{
    if (lock->is_taken)
        return true;
    if (is_in_call())
        return false;
    tern_count_set(&lock->wanted_since, 0);
    lock->is_exclusive = !tern_threaded();
    lock->is_taken = true;
    if (lock->is_exclusive &&
        (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) || is_in_call()))
        lock->is_taken = false;
    return lock->is_taken;
}

bool tern_progress_lock_is_wanted(void)
{
    return is_in_call() || (lock->is_wanted && atomic_exchange(&lock->is_wanted, false));
}

void tern_progress_lock_set_running(bool is_running)
{
    lock->runner = pthread_self();
    lock->is_running = is_running;
}
