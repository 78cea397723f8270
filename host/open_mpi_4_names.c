/* The name service in Open MPI 4.1, whose PMIx may be its own copy, with other names. */
#include "host/name_service.h"
#include "host/release.h"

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

/* lookup_nb would list every publisher, but it answers with a status that it has never set. */
tern_publisher_t tern_host_lookup_name(char *key)
{
    opal_list_t info, wanted;
    construct_range(&info);
    OBJ_CONSTRUCT(&wanted, opal_list_t);
    opal_pmix_pdata_t *found = OBJ_NEW(opal_pmix_pdata_t);
    found->value.key = strdup(key);
    opal_list_append(&wanted, &found->super);
    tern_publisher_t publisher = TERN_NO_PUBLISHER;
    if (opal_pmix.lookup && opal_pmix.lookup(&wanted, &info) == OPAL_SUCCESS &&
        found->value.type == OPAL_UINT32) {
        bool is_own = found->value.data.uint32 == tern_host_self()->proc_name.vpid;
        publisher = is_own ? TERN_THIS_RANK : TERN_ANOTHER_RANK;
    }
    OPAL_LIST_DESTRUCT(&wanted);
    OPAL_LIST_DESTRUCT(&info);
    return publisher;
}
