/* The parameters of btl/tern_verbs. */
#pragma once

#include "btl/verbs/gid.h"
#include "common/params.h"

typedef struct tern_verbs_settings {
    size_t use;
    char **if_include, **if_exclude, **gid;
    size_t roce_version, service_level, traffic_class, pkey, pkey_index;
    size_t max_connections, packet_size, shared_receives, read_depth, notified_write, atomics;
    size_t ack_timeout, timeout, verbose;
    tern_gid_filter_t filter;
} tern_verbs_settings_t;

extern tern_verbs_settings_t tern_verbs_settings;
extern tern_param_t tern_verbs_params[];

/* Ends the job at a bad value. */
void tern_verbs_settings_read(const mca_base_component_t *component);
void tern_verbs_settings_destruct(void);
