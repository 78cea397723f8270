/* Progress, and the one loop in which every call waits:
 *
 *     for (tern_waiter_t waiter = {0}; !done;)
 *         tern_wait_turn(&waiter, NULL);
 *
 * It spins, then yields, then sleeps until a neighbour or a network rings the doorbell. */
#pragma once

#include "pml/engine/completion.h"
#include "pml/engine/networks.h"

typedef struct tern_waiter {
    unsigned idle_turns;
    bool needs_host;   /* what is awaited moves only in opal_progress */
    bool is_polling;   /* the call returns whether or not it has come */
    bool has_choice;   /* another request would do as well */
    bool wants_source; /* see tern_engine.on_source */
    uint32_t armed;
    int64_t poll_progress;
    int64_t idle_since;
    long sleep_time;

    /* The hang report names what is awaited: a request, or a message on a communicator. */
    const ompi_request_t *request;
    const tern_request_t *own_request; /* behind that, if any; it is set in the host's turns */
    ompi_communicator_t *probed;
    tern_envelope_t wanted;

    /* These are all the requests of a call that has an array. */
    ompi_request_t *const *requests;
    size_t count;
    int64_t deferrals_seen;
} tern_waiter_t;

static inline bool tern_waiter_is_blocked(const tern_waiter_t *waiter)
{
    return !waiter->is_polling && !waiter->has_choice;
}

typedef struct tern_thread {
    unsigned turns, ticks;
    /* It falls to zero while ranks take turns on this core, since a peer then gets on only when
     * this rank does not. It grows when a spin pays, or when nobody else wants the core. */
    unsigned spin_limit;
    bool has_yielded;
    int64_t yields_from;
    tern_network_pace_t pace;
    /* These two hold during the host's turn. */
    tern_waiter_t *waiter;
    int events;
} tern_thread_t;

tern_thread_t *tern_this_thread(void);

/* Gives tern's own transports and workers one turn, on nobody's behalf. */
int tern_poll(void);

/* This one is for the host's progress, and may pass over quiet networks. */
int tern_poll_for_host(tern_thread_t *thread);

/* A call that is after a message says from where, so that the turns go to the right transports. */
TERN_INLINE void tern_wait_note_source(ompi_communicator_t *comm, int source)
{
    if (tern_transports_need_networks())
        tern_networks_note_source(&tern_this_thread()->pace, comm, source);
}

/* Calls opal_progress on behalf of this waiter. */
void tern_host_turn(tern_waiter_t *waiter);

/* Tells whether this thread is in a call that cannot return before that process has done something.
 * It can tell only during the host's turns. */
bool tern_is_blocked_by(opal_process_name_t process);

/* The caller looks at its condition between two turns, which is what makes sleeping safe. */
void tern_wait_turn(tern_waiter_t *waiter, tern_until_t until);

/* This follows a wait for requests, with the one that has ended it. */
TERN_INLINE void tern_wait_end(const tern_waiter_t *waiter, const ompi_request_t *request)
{
    if (TERN_UNLIKELY(waiter->wants_source))
        tern_engine.on_source(request);
}

/* Returns how long a receive may spin in tern_transports.await: zero if others need a turn. */
unsigned tern_wait_spins_in_transport(ompi_communicator_t *comm, int source);

void tern_wait_slowly(const ompi_request_t *request, bool needs_host);

/* The request is one of tern's. */
TERN_INLINE void tern_wait_for(const ompi_request_t *request)
{
    if (!tern_is_complete(request))
        tern_wait_slowly(request, false);
}

/* Returns the status's error. */
TERN_INLINE int tern_wait_and_recycle(tern_request_t *request, ompi_status_public_t *status)
{
    tern_wait_for(&request->super);
    tern_status_copy(status, &request->super.req_status);
    int result = request->super.req_status.MPI_ERROR;
    tern_request_recycle(request);
    return result;
}

/* Lets the requests that were freed while active finish, for as long as they get on. */
void tern_wait_for_orphans(void);
