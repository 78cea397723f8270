/* Sums this rank's traffic, and gathers all ranks' sums on rank 0. */
#include "pml/report/traffic.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/help.h"
#include "common/print_once.h"
#include "pml/core/version.h"
#include "pml/engine/peers.h"
#include "pml/engine/wait.h"
#include "pml/protocol/receiver.h"
#include "pml/protocol/sender.h"
#include "pml/report/page.h"
#include "tern/component.h"
#include "util/memory.h"

enum { MOST_COMMUNICATORS = 256, GATHER_TAG = INT32_MIN + 1 };

static struct traffic {
    char *path, *draft; /* null except on rank 0 */
    bool is_decided, is_due;
    tern_count_t messages[TERN_PAGE_SIZES], bytes[TERN_PAGE_SIZES];
    tern_lock_t lock;
    tern_named_amount_t communicators[MOST_COMMUNICATORS];
} traffic;

/* A spawned job inherits the setting, and the application may change its directory. */
static char *path_of(const char *setting)
{
    char *directory = setting[0] == '/' ? NULL : getcwd(NULL, 0), *path, job[16] = "";
    if (getenv("OMPI_PARENT_PORT"))
        snprintf(job, sizeof job, ".%u.html", tern_host_self()->proc_name.jobid % 65536);
    if (asprintf(&path, "%s%s%s%s", directory ? directory : "", directory ? "/" : "", setting,
                 job) < 0)
        tern_out_of_memory(strlen(setting));
    free(directory);
    return path;
}

/* The page takes an earlier one's place only when it is whole. */
void tern_traffic_open(void)
{
    traffic = (struct traffic){0};
    if (!tern_settings.report || tern_host_rank(tern_host_self()))
        return;
    traffic.path = path_of(tern_settings.report);
    if (asprintf(&traffic.draft, "%s.%d", traffic.path, getpid()) < 0)
        tern_out_of_memory(strlen(traffic.path));
    struct stat existing;
    bool is_no_file = stat(traffic.path, &existing) == 0 && !S_ISREG(existing.st_mode);
    FILE *trial = is_no_file ? NULL : fopen(traffic.draft, "wx");
    if (!trial) {
        const char *cause = is_no_file ? "it is not a plain file" : strerror(errno);
        tern_fatal("report-unwritable", traffic.path, tern_host_name(tern_host_self()), cause);
    }
    fclose(trial);
    unlink(traffic.draft);
}

void tern_traffic_join(void)
{
    if (traffic.is_decided)
        return;
    traffic.is_decided = true;
    traffic.is_due = tern_settings.counts_traffic =
        tern_version_check((ompi_proc_t *)ompi_proc_for_name(tern_host_name_of_rank(0))) &
        TERN_FEATURE_REPORT;
    if (tern_settings.report && !traffic.is_due && tern_is_first_on_node("report"))
        tern_notice("report-unwritten", tern_settings.report,
                    "rank 0 writes it, and does not have the parameter pml_tern_report");
}

void tern_traffic_count(tern_context_t *context, size_t size)
{
    tern_count_add(&traffic.messages[tern_page_size_class(size)], 1);
    tern_count_add(&traffic.bytes[tern_page_size_class(size)], (int64_t)size);
    tern_count_add(&context->sent_messages, 1);
    tern_count_add(&context->sent_bytes, (int64_t)size);
}

static void add_communicator(tern_context_t *context, void *unused)
{
    (void)unused;
    tern_amount_t sent = {atomic_exchange(&context->sent_messages, 0),
                          atomic_exchange(&context->sent_bytes, 0)};
    tern_lock(&traffic.lock);
    tern_named_amount_add(traffic.communicators, MOST_COMMUNICATORS, tern_comm_name(context->comm),
                          sent);
    tern_unlock(&traffic.lock);
}

static void add_sent(tern_amount_t *sum, const tern_peer_t *peer)
{
    for (size_t kind = 0; kind < TERN_SENT_KINDS; kind++)
        tern_amount_add(sum, (tern_amount_t){peer->sent[kind].messages, peer->sent[kind].bytes});
}

static void add_peer(const tern_peer_t *peer, void *data)
{
    tern_rank_traffic_t *own = data;
    const opal_proc_t *self = tern_host_self(), *other = &peer->proc->super;
    const mca_btl_base_module_t *btl = peer->rails[0].btl;
    tern_amount_t amount = {0};
    add_sent(&amount, peer);
    tern_named_amount_add(own->transports, TERN_PAGE_NAMES, tern_btl_short_name(btl->btl_component),
                          amount);
    if (other->proc_name.jobid != self->proc_name.jobid)
        return;
    size_t rank = (size_t)tern_host_rank(other);
    tern_amount_add(&own->to_bins[rank / tern_page_bin_width(tern_host_job_size())], amount);
    if (other == self)
        return;
    if (tern_host_is_on_node(other) && btl->btl_exclusivity < MCA_BTL_EXCLUSIVITY_HIGH)
        own->detoured_bytes += amount.bytes;
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next) {
        const tern_peer_t *shard = tern_peer_if_known(worker, peer->proc);
        if (shard && shard != peer)
            add_sent(&amount, shard);
    }
    if (amount.messages && amount.bytes >= own->to_favourite.bytes) {
        own->favourite = rank;
        own->to_favourite = amount;
    }
}

static void describe(tern_rank_traffic_t *own)
{
    *own = (tern_rank_traffic_t){
        .unexpected_peak = tern_workers_sum(offsetof(tern_worker_t, store.peak)),
        .throttled_time = tern_counters.throttled_time,
        .budget_raises = tern_workers_sum(offsetof(tern_worker_t, budget.raises)),
        .out_of_order = tern_counters.out_of_order};
    snprintf(own->program, sizeof own->program, "%s", program_invocation_short_name);
    snprintf(own->host, sizeof own->host, "%s", tern_host_name(tern_host_self()));
    for (size_t i = 0; i < TERN_PAGE_SIZES; i++)
        own->sizes[i] = (tern_amount_t){traffic.messages[i], traffic.bytes[i]};
    for (size_t i = 0; i < TERN_VARIANTS; i++)
        own->chosen[i] = (tern_amount_t){tern_counters.chosen[i], tern_counters.chosen_bytes[i]};
    tern_peers_visit(add_peer, own);
    tern_contexts_visit(add_communicator, NULL, true);
    size_t count = tern_named_amounts_sort(traffic.communicators, MOST_COMMUNICATORS);
    for (size_t i = 0; i < count; i++)
        tern_named_amount_add(own->communicators, TERN_PAGE_NAMES, traffic.communicators[i].name,
                              traffic.communicators[i].amount);
}

static tern_request_t *request_for(ompi_communicator_t *world, bool is_send,
                                   tern_rank_traffic_t *ranks, size_t count)
{
    tern_request_t *request = tern_request_new(world, is_send);
    request->buffer = (tern_buffer_t){.base = (char *)ranks, .size = count * sizeof *ranks};
    return request;
}

/* It goes up a binomial tree, so that no rank needs many new connections. */
static tern_rank_traffic_t *gather(ompi_communicator_t *world)
{
    size_t rank = (size_t)ompi_comm_rank(world), size = tern_host_job_size();
    size_t count = rank ? tern_min(rank & -rank, size - rank) : size;
    tern_rank_traffic_t *all = tern_calloc(count, sizeof *all);
    describe(all);
    for (size_t child = 1; child < count; child *= 2) {
        tern_request_t *receive =
            request_for(world, false, &all[child], tern_min(child, count - child));
        tern_receiver_post(receive, (int)(rank + child), GATHER_TAG, world);
        tern_wait_and_recycle(receive, MPI_STATUS_IGNORE);
    }
    if (rank) {
        tern_request_t *send = request_for(world, true, all, count);
        send->posted.wanted = (tern_envelope_t){(int)(rank & (rank - 1)), GATHER_TAG};
        tern_sender_start(send, tern_comm_peer_of(world, send->posted.wanted.source), true, NULL);
        tern_wait_and_recycle(send, MPI_STATUS_IGNORE);
    }
    return all;
}

static void write_page(const tern_rank_traffic_t *all)
{
    FILE *page = fopen(traffic.draft, "wx");
    if (page) {
        tern_page_write(page, all, tern_host_job_size());
        bool is_whole = !ferror(page);
        if (fclose(page) == 0 && is_whole && rename(traffic.draft, traffic.path) == 0)
            return;
    }
    tern_notice("report-unwritten", traffic.path, strerror(errno));
    unlink(traffic.draft);
}

void tern_traffic_conclude(ompi_communicator_t *comm)
{
    if (!traffic.is_due || !tern_context_of(comm))
        return;
    add_communicator(tern_context_of(comm), NULL);
    if (comm != MPI_COMM_WORLD)
        return;
    tern_rank_traffic_t *all = gather(comm);
    if (ompi_comm_rank(comm) == 0)
        write_page(all);
    free(all);
    traffic.is_due = false;
}

void tern_traffic_close(void)
{
    if (traffic.path && traffic.is_due)
        tern_notice("report-unwritten", traffic.path,
                    "the program has used sessions only, and no MPI_Finalize");
    free(traffic.path);
    free(traffic.draft);
}
