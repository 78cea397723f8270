/* The name service from Open MPI 5.0 on, which is PMIx's own. */
#include "host/name_service.h"
#include "host/release.h"

#include <semaphore.h>
#include <unistd.h>

typedef struct lookup {
    tern_publisher_t publisher;
    sem_t done;
} lookup_t;

static const pmix_info_t range = {
    .key = PMIX_RANGE, .value = {.type = PMIX_DATA_RANGE, .data.range = PMIX_RANGE_NAMESPACE}};

void tern_host_publish_name(char *key)
{
    uint32_t rank = tern_host_self()->proc_name.vpid;
    pmix_info_t info[] = {range, {.value = {.type = PMIX_UINT32, .data.uint32 = rank}}};
    snprintf(info[1].key, sizeof info[1].key, "%s", key);
    PMIx_Publish(info, TERN_COUNT_OF(info));
}

void tern_host_unpublish_name(char *key)
{
    PMIx_Unpublish((char *[]){key, NULL}, &range, 1);
}

/* mpirun names none of several publishers, and calls that a partial success. */
static void on_found(pmix_status_t status, pmix_pdata_t found[], size_t count, void *data)
{
    lookup_t *lookup = data;
    uint32_t rank = tern_host_self()->proc_name.vpid;
    if (status == PMIX_SUCCESS && count && found[0].value.type == PMIX_UINT32)
        lookup->publisher = found[0].value.data.uint32 == rank ? TERN_THIS_RANK : TERN_ANOTHER_RANK;
    else if (status == PMIX_QUERY_PARTIAL_SUCCESS || status == PMIX_ERR_PARTIAL_SUCCESS)
        lookup->publisher = TERN_SEVERAL_RANKS;
    sem_post(&lookup->done);
}

tern_publisher_t tern_host_lookup_name(char *key)
{
    lookup_t lookup = {.publisher = TERN_NO_PUBLISHER};
    sem_init(&lookup.done, 0, 0);
    if (PMIx_Lookup_nb((char *[]){key, NULL}, &range, 1, on_found, &lookup) == PMIX_SUCCESS)
        TEMP_FAILURE_RETRY(sem_wait(&lookup.done));
    sem_destroy(&lookup.done);
    return lookup.publisher;
}
