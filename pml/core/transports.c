#include "pml/core/transports.h"

#include "common/help.h"
#include "pml/core/routes.h"
#include "pml/protocol/handlers.h"

tern_transports_t tern_transports;

static struct {
    const mca_btl_base_module_t *btl;
    tern_btl_entries_t entries;
} bound[TERN_MAX_TRANSPORTS];
static size_t bound_count;

/* For threads that wait for each other where no BTL has a bell. */
static tern_doorbell_t own_doorbell;

static void bind_transport(mca_btl_base_module_t *btl)
{
    if (bound_count == TERN_MAX_TRANSPORTS)
        return; /* it still works, as a stock BTL does */
    tern_btl_entries_t *entries = &bound[bound_count].entries;
    tern_refusal_t refusal;
    if (!tern_contract_adopt(entries, (tern_contract_t)TERN_BTL_CONTRACT,
                             ((tern_btl_module_t *)btl)->entries, &refusal) ||
        !entries->bind(btl, &tern_callbacks.contract, &refusal))
        tern_fatal("contract", tern_transport_name(btl), refusal.text);
    bound[bound_count++].btl = btl;
    /* One poll serves all modules of a component. */
    bool is_polled = !entries->poll;
    for (size_t i = 0; i < tern_transports.poll_count; i++)
        is_polled |= tern_transports.polls[i] == entries->poll;
    if (!is_polled) {
        tern_transports.await = tern_transports.poll_count ? NULL : entries->await;
        tern_transports.polls[tern_transports.poll_count++] = entries->poll;
    }
    if (entries->count_waiting)
        tern_transports.count_waiting = entries->count_waiting;
    if (entries->doorbell)
        tern_transports.doorbell = entries->doorbell();
}

int tern_transports_open(void)
{
    tern_transports = (tern_transports_t){.doorbell = &own_doorbell};
    bound_count = 0;
    int flags = 0;
    mca_btl_base_selected_module_t *selected;
    OPAL_LIST_FOREACH (selected, &mca_btl_base_modules_initialized,
                       mca_btl_base_selected_module_t) {
        mca_btl_base_module_t *btl = selected->btl_module;
        if (strncmp(tern_transport_name(btl), TERN_BTL_PREFIX, strlen(TERN_BTL_PREFIX)) == 0)
            bind_transport(btl);
        if (btl->btl_flags & MCA_BTL_FLAGS_SINGLE_ADD_PROCS)
            flags |= MCA_PML_BASE_FLAG_REQUIRE_WORLD;
    }
    tern_routes_open();
    return flags;
}

void tern_transports_set_version(uint64_t word)
{
    for (size_t i = 0; i < bound_count; i++)
        if (bound[i].entries.set_version)
            bound[i].entries.set_version(word);
}

static void on_error(mca_btl_base_module_t *btl, int32_t flags, opal_proc_t *peer, char *cause)
{
    if (!(flags & TERN_HOST_BTL_NEWS_OF_DEVICE))
        tern_transport_failed(btl, peer, cause ? cause : "it gave no reason");
}

int tern_transports_register(void)
{
    int result = mca_bml.bml_register_error(on_error);
    for (uint8_t tag = TERN_TAG_FIRST; tag < TERN_TAG_END && result == OMPI_SUCCESS; tag++)
        result = tern_host_register_tag(tag, tern_callbacks_find(&tern_callbacks, tag));
    tern_routes_show();
    return result;
}

const tern_btl_entries_t *tern_transports_entries(const mca_btl_base_module_t *btl)
{
    for (size_t i = 0; i < bound_count; i++)
        if (bound[i].btl == btl)
            return &bound[i].entries;
    return NULL;
}

void tern_transports_use(const mca_btl_base_module_t *btl)
{
    const tern_btl_entries_t *entries = tern_transports_entries(btl);
    if (!entries)
        atomic_store(&tern_transports.host_polls, true);
    if (!entries || (entries->poll && !entries->doorbell))
        atomic_store(&tern_transports.never_sleep, true);
}

char *tern_transports_names(void)
{
    char **names = NULL;
    mca_btl_base_selected_module_t *selected;
    OPAL_LIST_FOREACH (selected, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
        opal_argv_append_unique_nosize(&names, tern_transport_name(selected->btl_module), false);
    char *joined = names ? opal_argv_join(names, ',') : strdup("none");
    opal_argv_free(names);
    return joined;
}

void tern_transport_failed(const mca_btl_base_module_t *btl, const opal_proc_t *peer,
                           const char *cause)
{
    char other[320] = "a peer that it did not name";
    if (peer)
        snprintf(other, sizeof other, "rank %d on %s", tern_host_rank(peer), tern_host_name(peer));
    tern_fatal("transport-failed", tern_host_rank(tern_host_self()),
               tern_host_name(tern_host_self()), other, tern_transport_name(btl), cause);
}

void tern_malformed(const mca_btl_base_module_t *btl, const char *fault)
{
    tern_fatal("malformed-packet", tern_host_rank(tern_host_self()),
               tern_host_name(tern_host_self()), tern_transport_name(btl), fault);
}
