/* tern-survey COMPONENTS text|json CONFLICT, which tern-info runs: an MPI process of its own that
 * loads each transport and has it open what it would in a job. */
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cli/print.h"
#include "cli/text.h"
#include "cli/transports.h"
#include "host/host.h"
#include "tern/component.h"
#include "util/facts.h"

const char tern_program_name[] = "tern-info";

static tern_fact_t report;

void tern_out_of_memory(size_t size)
{
    tern_refuse("cannot allocate %zu bytes.", size);
}

/* With the least of Open MPI's own components, which leaves the devices to tern's. */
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

static void survey_limits(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    tern_facts_add(&report, "locked_memory_limit", TERN_FACT_BYTES,
                   limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur);
    struct statvfs space = {0};
    statvfs("/dev/shm", &space);
    tern_facts_add(&report, "dev_shm_size", TERN_FACT_BYTES, space.f_blocks * space.f_frsize);
    tern_facts_add(&report, "dev_shm_free", TERN_FACT_BYTES, space.f_bavail * space.f_frsize);
}

/* Null, with the verdict set, if there is none to ask. */
static const tern_btl_component_t *load(const char *components, const char *name,
                                        tern_verdict_t *verdict)
{
    char *symbol = tern_format("mca_btl_" TERN_BTL_PREFIX "%s_component", name);
    char *file = tern_format("%s/mca_btl_" TERN_BTL_PREFIX "%s.so", components, name);
    void *library = dlopen(file, RTLD_NOW);
    const mca_base_component_t *base = library ? dlsym(library, symbol) : NULL;
    const tern_btl_component_t *component = base ? tern_btl_component_of(base) : NULL;
    if (access(file, F_OK) != 0) {
        *verdict = (tern_verdict_t){.cause = "this build of tern has left it out",
                                    .remedy = "Build tern again, with no --without option."};
    } else if (!library) {
        *verdict = (tern_verdict_t){.remedy = "Install the library that it needs."};
        snprintf(verdict->cause, sizeof verdict->cause, "it cannot be loaded (%s)", dlerror());
    } else if (!component || base->mca_register_component_params() != OPAL_SUCCESS) {
        *verdict = (tern_verdict_t){.cause = "it belongs to another release of tern or of Open MPI",
                                    .remedy = "Install tern again."};
        component = NULL;
    }
    free(symbol);
    free(file);
    return component;
}

static void survey_transport(tern_fact_t *facts, const char *components, const char *name)
{
    tern_verdict_t verdict = {0};
    tern_fact_t details = {0};
    const tern_btl_component_t *component = load(components, name, &verdict);
    bool is_default = component && component->survey(&details);
    if (component)
        verdict = component->verdict;
    bool is_usable = verdict.outcome == TERN_VERDICT_OPEN;
    tern_facts_flag(facts, "usable", is_usable);
    tern_facts_flag(facts, "by_default", is_usable && is_default);
    tern_facts_text(facts, "cause", verdict.cause);
    tern_facts_text(facts, "remedy", verdict.remedy)->next = details.first;
}

int main(int count, char **words)
{
    if (count != 4)
        tern_refuse("%s is a part of tern-info. Run that instead.", words[0]);
    const char *components = words[1], *conflict = words[3];
    start_mpi();
    tern_facts_text(&report, "tern", tern_version);
    tern_facts_text(&report, "open_mpi", TERN_MPI_VERSION);
    tern_facts_text(&report, "mpirun", TERN_MPIRUN);
    tern_facts_text(&report, "conflict", conflict);
    tern_facts_text(&report, "components", components);
    tern_facts_text(&report, "node", opal_process_info.nodename);
    survey_limits();
    tern_fact_t *transports = tern_facts_record(&report, "transports");
    for (const char *const *name = tern_transport_names; *name; name++)
        survey_transport(tern_facts_record(transports, *name), components, *name);
    (strcmp(words[2], "json") == 0 ? tern_print_json : tern_print_text)(&report);
    tern_flush_output();
    MPI_Finalize();
    return *conflict != '\0';
}
