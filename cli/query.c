/* tern-query COMPONENTS text|json CONFLICT, which tern-info runs: an MPI process of its own that
 * loads each transport and has it open what it would in a job. */
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cli/device_buffers.h"
#include "cli/print.h"
#include "cli/text.h"
#include "cli/transports.h"
#include "host/host.h"
#include "tern/component.h"
#include "util/info.h"

const char tern_program_name[] = "tern-info";

static tern_info_t report;

void tern_out_of_memory(size_t size)
{
    tern_refuse("cannot allocate %zu bytes.", size);
}

/* It loads the least of Open MPI's own components, which leaves the devices to tern's. */
static void start_mpi(void)
{
    static const char *const settings[][2] = {
        {"OMPI_MCA_ompi_pml", "ob1"},
        {"OMPI_MCA_opal_btl", "self"},
        {"OMPI_MCA_ompi_osc", "sm"},
        {"OMPI_MCA_opal_mca_base_component_path", "SYSTEM_DEFAULT"},
        {"OMPI_MCA_ess_singleton_isolated", "1"},
        {"OMPI_MCA_plm", "isolated"},
    };
    for (size_t i = 0; i < TERN_COUNT_OF(settings); i++)
        setenv(settings[i][0], settings[i][1], 1);
    MPI_Init(NULL, NULL);
}

static void query_limits(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    tern_info_add(&report, "locked_memory_limit", TERN_INFO_BYTES,
                  limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur);
    struct statvfs space = {0};
    statvfs("/dev/shm", &space);
    tern_info_add(&report, "dev_shm_size", TERN_INFO_BYTES, space.f_blocks * space.f_frsize);
    tern_info_add(&report, "dev_shm_free", TERN_INFO_BYTES, space.f_bavail * space.f_frsize);
}

/* Returns null, with the availability set, if there is none to ask. */
static const tern_btl_component_t *load(const char *components, const char *name,
                                        tern_availability_t *availability)
{
    TERN_SCOPED char *symbol = tern_format("mca_btl_" TERN_BTL_PREFIX "%s_component", name);
    TERN_SCOPED char *file = tern_format("%s/mca_btl_" TERN_BTL_PREFIX "%s.so", components, name);
    void *library = dlopen(file, RTLD_NOW);
    const mca_base_component_t *base = library ? dlsym(library, symbol) : NULL;
    const tern_btl_component_t *component = base ? tern_btl_component_of(base) : NULL;
    if (access(file, F_OK) != 0) {
        *availability = (tern_availability_t){
            .cause = "this build of tern has left it out",
            .remedy = "Install its library with the headers, and build tern again."};
    } else if (!library) {
        *availability = (tern_availability_t){.remedy = "Install the library that it needs."};
        snprintf(availability->cause, sizeof availability->cause, "it cannot be loaded (%s)",
                 dlerror());
    } else if (!component || base->mca_register_component_params() != OPAL_SUCCESS) {
        *availability =
            (tern_availability_t){.cause = "it belongs to another release of tern or of Open MPI",
                                  .remedy = "Install tern again."};
        component = NULL;
    }
    return component;
}

static void query_transport(tern_info_t *info, const char *components, const char *name)
{
    tern_availability_t availability = {0};
    tern_info_t details = {0};
    const tern_btl_component_t *component = load(components, name, &availability);
    bool is_default = component && component->query(&details);
    if (component)
        availability = component->availability;
    bool is_usable = availability.state == TERN_AVAILABLE;
    tern_info_flag(info, "usable", is_usable);
    tern_info_flag(info, "by_default", is_usable && is_default);
    tern_info_text(info, "cause", availability.cause);
    tern_info_text(info, "remedy", availability.remedy)->next = details.first;
}

int main(int count, char **words)
{
    if (count != 4)
        tern_refuse("%s is a part of tern-info. Run that instead.", words[0]);
    const char *components = words[1], *conflict = words[3];
    start_mpi();
    tern_info_text(&report, "tern", tern_version);
    tern_info_text(&report, "open_mpi", TERN_MPI_VERSION);
    tern_info_text(&report, "mpirun", TERN_MPIRUN);
    tern_info_text(&report, "conflict", conflict);
    tern_info_text(&report, "components", components);
    tern_info_text(&report, "node", opal_process_info.nodename);
    query_limits();
    tern_query_device_buffers(tern_info_record(&report, "device_buffers"));
    tern_info_t *transports = tern_info_record(&report, "transports");
    for (const char *const *name = tern_transport_names; *name; name++)
        query_transport(tern_info_record(transports, *name), components, *name);
    (strcmp(words[2], "json") == 0 ? tern_print_json : tern_print_text)(&report);
    tern_flush_output();
    MPI_Finalize();
    return *conflict != '\0';
}
