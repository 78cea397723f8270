/* Decides on which turns a thread polls the networks.
 *
 * An empty poll of a network can cost as much as a whole message within the node. So a thread that
 * is dealing with its neighbours passes over the networks that are quiet, for a bounded time. Any
 * other thread polls them on every turn. */
#pragma once

#include "pml/core/transports.h"

/* A message from a neighbour, or a wait for one, lets so many turns pass over quiet networks. */
enum { TERN_LOCAL_TURNS = 128 };

/* Each thread has one. */
typedef struct tern_network_pace {
    unsigned local_turns; /* that are left */
    unsigned untimed_turns;
    uint64_t last_poll; /* of the quiet networks, as far as the clock was read */
} tern_network_pace_t;

int tern_networks_poll_all(tern_until_t until);

/* This is for a turn of a wait. */
int tern_networks_poll_in_wait(tern_network_pace_t *pace, tern_until_t until);

/* This is for a call that only polls, and may be the first for a long time. */
int tern_networks_poll_once(tern_network_pace_t *pace);

void tern_networks_end_bursts(void);

/* Has the networks' descriptors tell of their next work. Returns false if one of them has to be
 * polled first. */
bool tern_networks_arm(void);

/* Tells whether a turn may go by with no poll of any network. */
bool tern_networks_can_wait(tern_network_pace_t *pace);

/* Notes that the thread is after a message from this rank, which may be MPI_ANY_SOURCE. */
void tern_networks_note_source(tern_network_pace_t *pace, ompi_communicator_t *comm, int source);
