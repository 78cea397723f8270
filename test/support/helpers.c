/* The registration cache overwrites the code of mmap and munmap. A transport's thread that is in
 * one of them at that moment, as each is in its first malloc, returns into the middle of a jump. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#include "test/support/harness.h"

typedef struct code {
    char bytes[2][16];
} code_t;

static code_t at_start, at_first_helper;
static int helpers;

static code_t code_now(void)
{
    code_t code;
    memcpy(code.bytes[0], dlsym(RTLD_NEXT, "mmap"), sizeof code.bytes[0]);
    memcpy(code.bytes[1], dlsym(RTLD_NEXT, "munmap"), sizeof code.bytes[1]);
    return code;
}

__attribute__((visibility("default"))) int
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
               void *argument)
{
    Dl_info owner;
    if (dladdr((void *)run, &owner) &&
        (strstr(owner.dli_fname, "btl_tern_") || strstr(owner.dli_fname, "libfabric")) &&
        helpers++ == 0)
        at_first_helper = code_now();
    return ((__typeof__(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes,
                                                                              run, argument);
}

static void start_after_the_patches(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    code_t now = code_now();
    EXPECT(helpers && memcmp(&now, &at_start, sizeof now) != 0, "no thread, or no patch");
    EXPECT(memcmp(&now, &at_first_helper, sizeof now) == 0, "patched under a running thread");
}

static void print_cache_settings(void)
{
    printf("cache %s %s\n", getenv("FI_MR_CACHE_MAX_COUNT"), getenv("FI_MR_CACHE_MONITOR"));
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"start_after_the_patches", start_after_the_patches},
                                        {"print_cache_settings", print_cache_settings},
                                        {0}};
    at_start = code_now();
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
