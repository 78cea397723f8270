/* Takes a thread's stack, and finds the application's own frames in it. */
#include <dlfcn.h>
#include <execinfo.h>
#include <unistd.h>

#include "pml/report/frames.h"
#include "pml/report/words.h"
#include "util/memory.h"

enum { MOST_ADDRESSES = 96, MOST_BEFORE_SITE = 32 };

typedef struct addresses {
    size_t count;
    uintptr_t all[MOST_ADDRESSES];
} addresses_t;

/* These stand in for the name of a function. */
static const char of_application[] = "", of_no_name[] = "";

static bool is_of_runtime(const char *module)
{
    static const char *const prefixes[] = {
        "libmpi.", "libmpi_",   "libopen-",    "libopen_mpi", "mca_",       "libmca_", "libpmix",
        "libc.",   "libc-",     "libm.",       "libm-",       "libpthread", "ld-",     "libgcc_s",
        "libgomp", "libstdc++", "libgfortran", "linux-vdso",  "libasan",    "libtsan"};
    const char *name = basename(module);
    for (size_t i = 0; i < TERN_COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return strstr(name, ".so");
    return false;
}

static const char *look_up(uintptr_t address)
{
    Dl_info found;
    if (!dladdr((void *)address, &found)) // NOLINT(performance-no-int-to-ptr)
        return of_no_name;
    if (!is_of_runtime(found.dli_fname))
        return of_application;
    const char *name = found.dli_sname;
    return !name ? of_no_name : name + (strncmp(name, "PMPI_", 5) == 0);
}

static const char *function_at(uintptr_t address, tern_table_t *cache)
{
    tern_slot_t *slot = tern_table_claim(cache, address);
    if (!slot->value)
        slot->value = (void *)look_up(address);
    return slot->value;
}

/* The Fortran bindings have aliases such as MPI_SEND and MPI_Send_f08, and call those of C. */
static bool is_c_binding(const char *name)
{
    return strncmp(name, "MPI_", 4) == 0 && strpbrk(name, "abcdefghijklmnopqrstuvwxyz") &&
           strcmp(strrchr(name, '_'), "_f") != 0 && !strstr(name, "_f08");
}

/* Returns the position of the application's innermost frame, and what that has called. Libraries
 * that MPI itself has called are not the application. */
static size_t find_caller(const addresses_t *addresses, const char **call, tern_table_t *cache)
{
    size_t at = 0;
    while (at < addresses->count && !is_c_binding(function_at(addresses->all[at], cache)))
        at++;
    bool is_in_mpi = at < addresses->count;
    *call = NULL;
    for (at = is_in_mpi ? at : 0; at < addresses->count; at++) {
        const char *function = function_at(addresses->all[at], cache);
        if (function == of_application)
            break;
        if (is_in_mpi ? is_c_binding(function) : *function)
            *call = function;
    }
    return at;
}

static void take_backtrace(addresses_t *addresses, int most)
{
    void *returns[MOST_ADDRESSES];
    addresses->count = (size_t)backtrace(returns, most);
    /* A return address may be on the line after its call. */
    for (size_t i = 0; i < addresses->count; i++)
        addresses->all[i] = (uintptr_t)returns[i] - 1;
}

/* A binding that ends in a jump has left no frame, and the host's own names would only puzzle. */
static const char *if_of_mpi(const char *call)
{
    return call && is_c_binding(call) ? call : NULL;
}

uintptr_t tern_call_site(const char **call, tern_table_t *cache)
{
    addresses_t addresses;
    take_backtrace(&addresses, MOST_BEFORE_SITE);
    size_t at = find_caller(&addresses, call, cache);
    *call = if_of_mpi(*call);
    return at < addresses.count ? addresses.all[at] : 0;
}

/* The kernel's path is absolute. It ends in " (deleted)" once the program has been built again, so
 * the lines of the new file are never shown for the old one. */
void tern_frame_locate(tern_frame_t *frame, uintptr_t address)
{
    Dl_info found = {0};
    dladdr((void *)address, &found); // NOLINT(performance-no-int-to-ptr)
    *frame = (tern_frame_t){.offset = address - (uintptr_t)found.dli_fbase};
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char *line = NULL;
    for (size_t size = 0; !*frame->module && getline(&line, &size, maps) > 0;) {
        const char *path = strchr(line, '/');
        if (path && strtoull(line, NULL, 16) == (uintptr_t)found.dli_fbase)
            snprintf(frame->module, sizeof frame->module, "%.*s", (int)strcspn(path, "\n"), path);
    }
    free(line);
    fclose(maps);
}

static void keep_own_frames(tern_stack_t *stack, const addresses_t *addresses, bool is_in_mpi)
{
    tern_table_t cache = {0};
    const char *call;
    size_t at = find_caller(addresses, &call, &cache);
    call = is_in_mpi ? if_of_mpi(call) : call;
    snprintf(stack->call, sizeof stack->call, "%s", call ? call : "");
    for (stack->count = 0; at < addresses->count && stack->count < TERN_MOST_FRAMES; at++) {
        const char *function = function_at(addresses->all[at], &cache);
        if (strcmp(function, "__libc_start_main") == 0)
            break;
        if (function == of_application)
            tern_frame_locate(&stack->frames[stack->count++], addresses->all[at]);
    }
    tern_table_destruct(&cache);
}

void tern_stack_of_this_thread(tern_stack_t *stack)
{
    addresses_t addresses;
    take_backtrace(&addresses, MOST_ADDRESSES);
    keep_own_frames(stack, &addresses, true);
}

static void take_address(char *line, void *data)
{
    addresses_t *addresses = data;
    if (addresses->count < MOST_ADDRESSES)
        addresses->all[addresses->count++] = strtoull(line, NULL, 16);
}

void tern_stack_of_thread(tern_stack_t *stack, pid_t thread)
{
    char process_id[16], thread_id[16];
    snprintf(process_id, sizeof process_id, "%d", getpid());
    snprintf(thread_id, sizeof thread_id, "%d", thread);
    addresses_t addresses = {0};
    tern_frames_run((char *[]){NULL, "unwind", process_id, thread_id, NULL}, take_address,
                    &addresses);
    keep_own_frames(stack, &addresses, false);
}
