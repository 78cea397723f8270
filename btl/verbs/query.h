/* The ports, as they are explained to the user. */
#pragma once

#include "btl/common/availability.h"
#include "btl/verbs/ports.h"

tern_availability_t tern_verbs_availability_of_ports(const tern_ports_t *ports);

/* For tern-info, while the rails are open. */
void tern_verbs_list_ports(tern_info_t *info, const tern_ports_t *ports);
