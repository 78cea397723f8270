/* See threads_pthreads_mutex.h. */
#pragma once

#include <pthread.h>

typedef pthread_key_t opal_tsd_key_t;

#define opal_tsd_set pthread_setspecific

static inline int opal_tsd_get(opal_tsd_key_t key, void **value)
{
    *value = pthread_getspecific(key);
    return 0;
}
