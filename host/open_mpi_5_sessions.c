/* Open MPI 5.0, where MPI may end without MPI_Finalize, and begin again. */
#include "host/release.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <unistd.h>

#include "ompi/instance/instance.h"
#include "ompi/runtime/params.h"

enum { FENCE_POLL_MICROSECONDS = 100 };

static unsigned sessions_ended;
static bool is_past_last_fence;
static void (*after_last_fence)(void);

bool tern_host_is_finalizing(void)
{
    /* A session may outlive MPI_Finalize, or begin after it. */
    return is_past_last_fence || (ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_STARTED &&
                                  ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_COMPLETED);
}

/* The server of PMIx 5.0 strikes a rank that disconnects from every open fence, even if it has
 * finalized. The fence that begins a quick rank's next session would end without a slow one, and
 * the job hang. So each rank holds a shared lock from its last fence until it has connected anew or
 * exited, and nobody on the node goes on while one is held. */
static int departure = -1;

static void begin_departure(void)
{
    departure = open(opal_process_info.job_session_dir, O_RDONLY | O_CLOEXEC);
    if (departure >= 0)
        TEMP_FAILURE_RETRY(flock(departure, LOCK_SH));
}

static void await_departures(void)
{
    if (departure < 0)
        return;
    flock(departure, LOCK_UN);
    TEMP_FAILURE_RETRY(flock(departure, LOCK_EX));
    /* A forked child would keep the lock past the close. */
    flock(departure, LOCK_UN);
    close(departure);
    departure = -1;
}

/* The server of PMIx 5.0 keeps answering with what the ranks of other nodes published in an earlier
 * session: dead addresses. Asking for a key that it cannot have yet makes it fetch all of that
 * rank's keys again, the stock BTLs' too. It is done for the whole job at once, since a BTL may
 * look a peer up before the PML has heard of it. */
static pmix_key_t fresh_key;

static void publish_fresh_key(void)
{
    snprintf(fresh_key, sizeof fresh_key, "tern.session.%u", sessions_ended);
    PMIx_Put(PMIX_GLOBAL, fresh_key, &(pmix_value_t){.type = PMIX_BOOL, .data.flag = true});
}

static void fetch_addresses_again(void)
{
    opal_process_name_t name = tern_host_self()->proc_name;
    for (name.vpid = 0; name.vpid < tern_host_job_size(); name.vpid++) {
        int result;
        bool flag, *place = &flag;
        OPAL_MODEX_RECV_VALUE(result, fresh_key, &name, &place, PMIX_BOOL);
        (void)result; /* the transport reports a peer that it then cannot reach */
    }
}

void tern_host_begin_session(void)
{
    if (sessions_ended) {
        await_departures();
        publish_fresh_key();
    }
}

void tern_host_avoid_faults(void)
{
    if (sessions_ended && tern_host_job_spans_nodes())
        fetch_addresses_again();
}

static void on_fence_passed(pmix_status_t status, void *passed)
{
    (void)status; /* the launcher deals with a rank that has died */
    atomic_store((atomic_bool *)passed, true);
}

static void fence(void)
{
    atomic_bool passed = false;
    if (PMIx_Fence_nb(NULL, 0, NULL, 0, on_fence_passed, &passed) != PMIX_SUCCESS)
        return;
    while (!atomic_load(&passed)) {
        opal_progress();
        usleep(FENCE_POLL_MICROSECONDS);
    }
}

/* MPI_Session_finalize has no fence. Ranks may differ in whether it or MPI_Finalize comes last, so
 * all take part in this one. */
static void last_fence(void *unused)
{
    (void)unused;
    if (!ompi_async_mpi_finalize && !opal_process_info.is_singleton) {
        begin_departure();
        fence();
    }
    sessions_ended++;
    is_past_last_fence = true;
    after_last_fence();
}

/* Cleanups run in reverse order, so this one precedes those of the communicators and the PML. */
void tern_host_fence_at_end(void (*afterwards)(void))
{
    is_past_last_fence = false;
    after_last_fence = afterwards;
    ompi_mpi_instance_append_finalize(last_fence);
}
