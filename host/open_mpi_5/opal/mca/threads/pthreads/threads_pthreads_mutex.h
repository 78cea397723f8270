/* Open MPI 5.0's installed headers include three that it does not install. These stand in for them,
 * and are found only where the real ones are absent. tern itself uses none of the names. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;

#define OPAL_THREAD_INTERNAL_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define OPAL_THREAD_INTERNAL_RECURSIVE_MUTEX_INITIALIZER PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP
#define OPAL_THREAD_INTERNAL_COND_INITIALIZER PTHREAD_COND_INITIALIZER

#define opal_thread_internal_mutex_lock pthread_mutex_lock
#define opal_thread_internal_mutex_trylock pthread_mutex_trylock
#define opal_thread_internal_mutex_unlock pthread_mutex_unlock
#define opal_thread_internal_mutex_destroy pthread_mutex_destroy
#define opal_thread_internal_cond_signal pthread_cond_signal
#define opal_thread_internal_cond_destroy pthread_cond_destroy
#define opal_thread_internal_cond_init(condition) pthread_cond_init(condition, NULL)

static inline int opal_thread_internal_mutex_init(pthread_mutex_t *mutex, bool recursive)
{
    *mutex = recursive ? (pthread_mutex_t)OPAL_THREAD_INTERNAL_RECURSIVE_MUTEX_INITIALIZER
                       : (pthread_mutex_t)OPAL_THREAD_INTERNAL_MUTEX_INITIALIZER;
    return 0;
}
