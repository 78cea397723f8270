/* The ports, as they are explained to the user. */
#pragma once

#include "btl/common/verdict.h"
#include "btl/verbs/ports.h"

tern_verdict_t tern_verbs_verdict_on_ports(const tern_ports_t *ports);

/* For tern-info, while the rails are open. */
void tern_verbs_list_ports(tern_fact_t *facts, const tern_ports_t *ports);
