/* The fragments of a long message in device memory. While some chunks of it are with the transport,
 * the device fills the next ones. Each peer's messages go one after the other. */
#pragma once

#include "pml/engine/completion.h"

/* The range is the whole message. A handler may call it. */
void tern_pipeline_send(tern_request_t *request, tern_ack_header_t range);
