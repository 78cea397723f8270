/* Loads libfabric and finds its entry points. */
#include "btl/ofi/library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#include "util/memory.h"

tern_libfabric_t tern_libfabric;

/* setenv would free the old list, which the host's threads may be reading. The entry is copied too,
 * since it outlasts this component. */
static void set_unless_set(const char *name, const char *entry)
{
    if (getenv(name))
        return;
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **list = tern_calloc(count + 2, sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i] = environ[i];
    list[count] = tern_allocated(strdup(entry), strlen(entry));
    atomic_thread_fence(memory_order_release);
    environ = list;
}

const char *tern_libfabric_load(void)
{
    /* The host's cache of registrations and libfabric's patch the same calls to learn of unmapped
     * memory, and only one of them would hear. */
    set_unless_set("FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_COUNT=0");
    set_unless_set("FI_MR_CACHE_MONITOR", "FI_MR_CACHE_MONITOR=disabled");

    const int mode = RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE;
    if (!dlopen("libfabric.so.1", mode) && !dlopen(TERN_LIBFABRIC_DIR "/libfabric.so.1", mode))
        return dlerror();
    /* They come from the global scope, as a linked program would get them. */
    tern_libfabric_t calls = {.getinfo = dlsym(RTLD_DEFAULT, "fi_getinfo"),
                              .dupinfo = dlsym(RTLD_DEFAULT, "fi_dupinfo"),
                              .freeinfo = dlsym(RTLD_DEFAULT, "fi_freeinfo"),
                              .fabric = dlsym(RTLD_DEFAULT, "fi_fabric"),
                              .strerror = dlsym(RTLD_DEFAULT, "fi_strerror"),
                              .version = dlsym(RTLD_DEFAULT, "fi_version")};
    if (!calls.getinfo || !calls.dupinfo || !calls.freeinfo || !calls.fabric || !calls.strerror ||
        !calls.version)
        return "libfabric.so.1 lacks the calls of libfabric";
    tern_libfabric = calls;
    return NULL;
}
