/* Reads a stock BTL's parameter. If nobody has registered it, this does so for a moment. */
#include "host/stock_params.h"

#include "host/host.h"

typedef union value {
    char *text;
    int number;
} value_t;

/* The type must be the one that the BTL gives it, since the host remembers that. */
static bool read_if_set(const char *btl, const char *name, mca_base_var_type_t type, value_t *value)
{
    static value_t storage;
    int index = mca_base_var_find("opal", "btl", btl, name);
    bool borrows = index < 0;
    if (borrows) {
        storage = (value_t){0};
        index = mca_base_var_register("opal", "btl", btl, name, NULL, type, NULL, 0, 0,
                                      OPAL_INFO_LVL_9, MCA_BASE_VAR_SCOPE_READONLY, &storage);
    }
    const void *found = NULL;
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    mca_base_var_get_value(index, &found, &source, NULL);
    bool is_set = found && source != MCA_BASE_VAR_SOURCE_DEFAULT;
    if (is_set && type == MCA_BASE_VAR_TYPE_INT)
        value->number = *(const int *)found;
    else if (is_set && *(char *const *)found)
        value->text = strdup(*(char *const *)found);
    if (borrows && index >= 0)
        mca_base_var_deregister(index);
    return is_set;
}

char *tern_host_stock_text(const char *btl, const char *name)
{
    value_t value = {0};
    read_if_set(btl, name, MCA_BASE_VAR_TYPE_STRING, &value);
    return value.text;
}

int tern_host_stock_number(const char *btl, const char *name, int unless_set)
{
    value_t value = {0};
    return read_if_set(btl, name, MCA_BASE_VAR_TYPE_INT, &value) ? value.number : unless_set;
}
