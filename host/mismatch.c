/* Compares the running Open MPI with the headers that tern was compiled with. The host checks only
 * the version of the MCA, which all its releases share. This file must load into any of them, so it
 * reaches the host through dlsym alone. */
#include "host/mismatch.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "host/host.h"

enum { FIRST_RANK_SECONDS = 4, CONNECTING_SECONDS = 1, TEXT_SIZE = 8192 };

typedef struct layout {
    const char *name, *class_name;
    size_t size;
} layout_t;

#define LAYOUT(type) .name = #type, .class_name = #type "_class", .size = sizeof(type)

/* ompi_proc_t is missing because its size depends on which components were built. tern uses only
 * the BML's endpoint, which is always the first. */
static const layout_t layouts[] = {
    {LAYOUT(opal_proc_t)},
    {LAYOUT(opal_convertor_t)},
    {LAYOUT(opal_free_list_item_t)},
    {LAYOUT(ompi_communicator_t)},
    {LAYOUT(ompi_datatype_t)},
    {LAYOUT(ompi_group_t)},
    {LAYOUT(ompi_message_t)},
    {LAYOUT(ompi_op_t)},
    {LAYOUT(ompi_request_t)},
    {LAYOUT(ompi_win_t)},
    {LAYOUT(mca_bml_base_endpoint_t)},
    {LAYOUT(mca_btl_base_descriptor_t)},
    {LAYOUT(mca_pml_base_request_t)},
    {LAYOUT(mca_rcache_base_registration_t)},
};
_Static_assert(OMPI_PROC_ENDPOINT_TAG_BML == 0, "the BML's endpoint has moved");

#define QUOTE(word) #word
#define EXPAND_AND_QUOTE(word) QUOTE(word)

/* What MPI_Get_library_version says begins with this. */
#define RELEASE                                                                                    \
    "Open MPI v" EXPAND_AND_QUOTE(OMPI_MAJOR_VERSION) "." EXPAND_AND_QUOTE(                        \
        OMPI_MINOR_VERSION) "." EXPAND_AND_QUOTE(OMPI_RELEASE_VERSION) OMPI_GREEK_VERSION ","

static const char version_call[] = "PMPI_Get_library_version";

/* Python and the like keep MPI out of the global scope. The host is loaded before any component,
 * and so before a second Open MPI that a component may have brought along. */
static void *open_host(void)
{
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
        void *handle = dlopen(*object->l_name ? object->l_name : NULL, RTLD_LAZY | RTLD_NOLOAD);
        if (!handle)
            continue;
        if (dlsym(handle, "ompi_version_string") && dlsym(handle, version_call))
            return handle;
        dlclose(handle);
    }
    return NULL;
}

static size_t size_in(void *host, const char *class_name, size_t unless_exported)
{
    const opal_class_t *class = dlsym(host, class_name);
    return class ? class->cls_sizeof : unless_exported;
}

/* Returns null if there is none. */
static const char *find_difference(void *host, const char *version)
{
    if (strncmp(version, RELEASE, strlen(RELEASE)) != 0)
        return "they are different releases";
    if (size_in(host, "opal_object_t_class", sizeof(opal_object_t)) != sizeof(opal_object_t))
        return "only one of them has --enable-debug";
    const bool *has_cuda = dlsym(host, "opal_built_with_cuda_support");
    if (has_cuda && *has_cuda != OPAL_CUDA_SUPPORT)
        return "only one of them has --with-cuda";
    /* The hwloc inside Open MPI 4.1 may have a prefix on its names. */
    unsigned (*hwloc_version)(void) = dlsym(host, EXPAND_AND_QUOTE(hwloc_get_api_version));
    if (!hwloc_version || hwloc_version() >> 16 != HWLOC_API_VERSION >> 16)
        return "they use different copies of hwloc";
    for (const layout_t *each = layouts; each < layouts + TERN_COUNT_OF(layouts); each++) {
        static char text[128];
        size_t size = size_in(host, each->class_name, each->size);
        snprintf(text, sizeof text, "%s has %zu bytes in the first, and %zu in the second",
                 each->name, each->size, size);
        if (size != each->size)
            return text;
    }
    return NULL;
}

/* The others give a node's first rank the time to end the job, so that the message appears once. */
static void wait_for_first_rank(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    if (rank && strcmp(rank, "0") != 0)
        sleep(FIRST_RANK_SECONDS);
}

static _Noreturn void refuse(void *host, const char *version, const char *difference)
{
    Dl_info library = {0};
    dladdr(dlsym(host, version_call), &library);
    char node[HOST_NAME_MAX + 1] = "";
    gethostname(node, sizeof node);
    const char *rest = strstr(version, ", ident: ");
    wait_for_first_rank();
    fflush(NULL);
    dprintf(STDERR_FILENO,
            "tern was built for another Open MPI than the one that runs this program on %s.\n\n"
            "  Built for:  %s package: %s, under %s\n"
            "  Running on: %.*s, from %s\n"
            "  Difference: %s\n\n"
            "Run the program with the first, and keep other MPIs out of PATH and LD_LIBRARY_PATH.\n"
            "Or build tern for the second, with \"./configure --with-mpi=DIR\".\n",
            node, RELEASE, OPAL_PACKAGE_STRING, TERN_MPI_PREFIX,
            rest ? (int)(rest - version) : TEXT_SIZE, version, library.dli_fname, difference);
    /* The mpirun of 5.0 hangs if it ends a rank that is just connecting to it. */
    sleep(CONNECTING_SECONDS);
    _exit(1);
}

void tern_host_refuse_mismatch(void)
{
    /* There is none in the ompi_info of Open MPI 6.0, which runs no job. */
    void *host = open_host();
    if (!host)
        return;
    /* The standard ABI allows a longer text than mpi.h does. */
    char version[TEXT_SIZE] = "";
    int (*get_version)(char *, int *) = dlsym(host, version_call);
    get_version(version, &(int){0});
    const char *difference = find_difference(host, version);
    if (difference)
        refuse(host, version, difference);
    dlclose(host);
}
