/* The sender's side of deferred sends.
 *
 * To a receiver that is over its budget, a long or medium message goes as a rendezvous with no
 * payload. So does a medium message that is to be got, or that has no room to leave now. A medium
 * one would have completed without its receive, and must still do so. So when the application waits
 * for it, the sender asks the receiver to buffer it after all.
 *
 * The engine counts `deferrals`, and as `unwanted_sends` those that nobody has waited for yet. */
#pragma once

#include "pml/protocol/sender.h"

/* Takes the payload out of a message that has not begun to leave. Returns false if it has to keep
 * it. The peer is locked. */
bool tern_defer_send(tern_first_packets_t *first);

/* The application wants this request, which may be any of tern's own, to complete. `is_blocked`
 * says that it will do nothing else until then. */
void tern_deferred_want(tern_request_t *request, bool is_blocked);
void tern_deferred_want_all(void);

/* The send has been deferred, and is about to complete. */
void tern_deferred_forget(tern_request_t *request);
