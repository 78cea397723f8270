/* The name service in Open MPI 4.1, whose PMIx may be its own copy, with other names. */
#include "host/name_service.h"
#include "host/release.h"

#include <semaphore.h>
#include <unistd.h>

typedef struct lookup {
    tern_publisher_t publisher;
    sem_t done;
} lookup_t;

static opal_value_t *append(opal_list_t *info, const char *key, opal_data_type_t type)
{
    opal_value_t *value = OBJ_NEW(opal_value_t);
    value->key = strdup(key);
    value->type = type;
    opal_list_append(info, &value->super);
    return value;
}

static void construct_range(opal_list_t *info)
{
    OBJ_CONSTRUCT(info, opal_list_t);
    append(info, OPAL_PMIX_RANGE, OPAL_DATA_RANGE)->data.uint8 = OPAL_PMIX_RANGE_NAMESPACE;
}

void tern_host_publish_name(char *key)
{
    opal_list_t info;
    construct_range(&info);
    append(&info, key, OPAL_UINT32)->data.uint32 = tern_host_self()->proc_name.vpid;
    if (opal_pmix.publish)
        opal_pmix.publish(&info);
    OPAL_LIST_DESTRUCT(&info);
}

void tern_host_unpublish_name(char *key)
{
    opal_list_t info;
    construct_range(&info);
    if (opal_pmix.unpublish)
        opal_pmix.unpublish((char *[]){key, NULL}, &info);
    OPAL_LIST_DESTRUCT(&info);
}

static void on_found(int status, opal_list_t *found, void *data)
{
    lookup_t *lookup = data;
    if (status == OPAL_SUCCESS && found && !opal_list_is_empty(found)) {
        const opal_value_t *value = &((opal_pmix_pdata_t *)opal_list_get_first(found))->value;
        bool is_own = value->data.uint32 == tern_host_self()->proc_name.vpid;
        if (value->type == OPAL_UINT32)
            lookup->publisher = is_own ? TERN_THIS_RANK : TERN_ANOTHER_RANK;
    }
    sem_post(&lookup->done);
}

tern_publisher_t tern_host_lookup_name(char *key)
{
    opal_list_t info;
    construct_range(&info);
    lookup_t lookup = {.publisher = TERN_NO_PUBLISHER};
    sem_init(&lookup.done, 0, 0);
    if (opal_pmix.lookup_nb &&
        opal_pmix.lookup_nb((char *[]){key, NULL}, &info, on_found, &lookup) == OPAL_SUCCESS)
        TEMP_FAILURE_RETRY(sem_wait(&lookup.done));
    sem_destroy(&lookup.done);
    OPAL_LIST_DESTRUCT(&info);
    return lookup.publisher;
}
