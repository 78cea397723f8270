/* Coalescing: small messages that stand in a peer's queue together leave as one packet. */
#pragma once

#include "pml/protocol/packets.h"

/* This is the step of a message that may share its packet. It takes those behind it along. */
tern_step_t tern_batch_step(tern_operation_t *operation);

/* Tells whether a send should wait for the ones that will follow it. The peer is locked. */
bool tern_batch_delays(const tern_packets_t *message);

/* Tells whether a nonblocking send should be injected, and then counts it into the burst. One that
 * would be delayed is better off in a batch. The peer is locked. */
bool tern_batch_lets_pass(tern_peer_t *peer, size_t size);
