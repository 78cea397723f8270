/* Packets and messages whose communicator is not there: not yet, or no longer. */
#pragma once

#include "pml/protocol/message.h"

/* Keeps or drops a packet that is not for the context's communicator. The context is locked. */
TERN_COLD void tern_park_or_drop(tern_context_t *context, const tern_match_header_t *header,
                                 const tern_receive_descriptor_t *arrival);

/* Hands the packets to their handlers once their communicator is there. No lock is held. */
void tern_parked_replay(tern_fifo_t parked);

/* Releases a message that is left in a communicator that goes. The context is locked. */
void tern_drop_unreceived(tern_context_t *context, tern_message_t *message);

/* Returns true, once, if this message is here and will now never be matched. Its context is locked.
 */
bool tern_parked_cancel(const tern_match_header_t *header);

void tern_parked_discard(tern_fifo_t *parked);

/* Mentions the messages that were left when MPI ended. */
void tern_parked_destruct(void);
