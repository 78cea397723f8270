/* The sender's side of the budget for unexpected data.
 *
 * A sender has a window of bytes for each communicator and receiver. When it has used one up, it
 * requests more credit, and may use one more meanwhile. After that its messages are throttled until
 * the grant comes, except those that can be deferred: see deferred.h. */
#pragma once

#include "pml/protocol/sender.h"

/* Tells whether a message would have the credit to leave now. The peer is locked. */
bool tern_credit_covers(const tern_comm_peer_t *comm_peer, size_t eager_size);

/* Returns false if the message is throttled, and will be queued later. The peer is locked. */
bool tern_credit_admits(tern_comm_peer_t *comm_peer, tern_first_packets_t *first);
