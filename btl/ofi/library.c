/* Loads libfabric and finds its entry points. */
#include "btl/ofi/library.h"

#include <dlfcn.h>

tern_libfabric_t tern_libfabric;

const char *tern_libfabric_load(void)
{
    const int mode = RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE;
    if (!dlopen("libfabric.so.1", mode) && !dlopen(TERN_LIBFABRIC_DIR "/libfabric.so.1", mode))
        return dlerror();
    /* They come from the global scope, as a linked program would get them. */
    tern_libfabric_t calls = {.getinfo = dlsym(RTLD_DEFAULT, "fi_getinfo"),
                              .dupinfo = dlsym(RTLD_DEFAULT, "fi_dupinfo"),
                              .freeinfo = dlsym(RTLD_DEFAULT, "fi_freeinfo"),
                              .fabric = dlsym(RTLD_DEFAULT, "fi_fabric"),
                              .open = dlsym(RTLD_DEFAULT, "fi_open"),
                              .strerror = dlsym(RTLD_DEFAULT, "fi_strerror"),
                              .version = dlsym(RTLD_DEFAULT, "fi_version")};
    if (!calls.getinfo || !calls.dupinfo || !calls.freeinfo || !calls.fabric || !calls.open ||
        !calls.strerror || !calls.version)
        return "libfabric.so.1 lacks the calls of libfabric";
    tern_libfabric = calls;
    return NULL;
}
