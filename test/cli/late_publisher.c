/* Preloaded, it stalls a rank for LATE_SECONDS before the first name that it publishes. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((visibility("default"))) int PMIx_Publish(const void *info, size_t count)
{
    static bool has_stalled;
    const char *seconds = getenv("LATE_SECONDS");
    if (seconds && !has_stalled)
        sleep(strtoul(seconds, NULL, 10));
    has_stalled = true;
    int (*publish)(const void *, size_t) = dlsym(RTLD_NEXT, "PMIx_Publish");
    return publish(info, count);
}
