/* Messages to the user. A topic names an entry of a help.txt, and the arguments fill it in. */
#pragma once

#include "host/host.h"
#include "tern/component.h"

/* The caller sees to it that a notice is not repeated. */
TERN_COLD void tern_notice(const char *topic, ...);

/* Ends the job. */
_Noreturn TERN_COLD void tern_fatal(const char *topic, ...);

_Noreturn TERN_COLD static __attribute__((unused)) void
tern_malformed(const mca_btl_base_module_t *btl, const char *fault)
{
    tern_fatal("malformed-packet", tern_host_rank(tern_host_self()),
               tern_host_name(tern_host_self()), tern_btl_short_name(btl->btl_component), fault);
}

/* This precedes a fatal error that all ranks of a node are likely to meet: the others give the
 * first the time to end the job, so that the message appears once. */
TERN_COLD void tern_wait_for_first_rank(void);
TERN_COLD void tern_wait_for_abort(void);
