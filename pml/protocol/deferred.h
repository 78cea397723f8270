/* The sender's side of deferred sends.
 *
 * To a receiver that is over its budget, a long or medium message goes as a rendezvous with no
 * payload. A medium one would have completed without its receive, and must still do so. So when the
 * application waits for it, the sender asks the receiver to buffer it after all. */
#pragma once

#include "pml/engine/operation.h"

/* It changes whenever a send has been deferred. */
extern tern_count_t tern_deferrals;

/* Deferred sends that the application has not waited for yet. */
extern tern_count_t tern_unwanted_sends;

/* Takes the payload out of a message that has not begun to leave. False if it has to keep it. The
 * peer is locked. */
bool tern_defer_send(tern_task_t *task);

/* The application wants this request, which may be any of tern's own, to complete. `is_blocked`
 * says that it will do nothing else until then. */
void tern_deferred_want(tern_request_t *request, bool is_blocked);
void tern_deferred_want_all(void);

/* For a send that has been deferred and is about to complete. */
void tern_deferred_forget(tern_request_t *request);

void tern_deferred_destruct(void);
