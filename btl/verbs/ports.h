/* This node's RDMA ports, and which of them the settings leave. */
#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/socket.h>

#include "btl/verbs/gid.h"

typedef struct tern_gid_entry {
    tern_gid_t gid;
    char interface[IF_NAMESIZE];
} tern_gid_entry_t;

typedef struct tern_port {
    struct ibv_device *device;
    uint8_t number;
    char name[IBV_SYSFS_NAME_MAX + 4]; /* device:port */
    const char *unusable;              /* why, or null */
    int error;                         /* of the call that failed, if one did */
    bool is_candidate;                 /* active and included, whatever its addresses */
    bool is_left_out;                  /* by the settings, or as a device of another kind */
    bool is_iwarp;
    unsigned distance;
    struct ibv_device_attr limits;
    struct ibv_port_attr state;
    tern_gid_entry_t *table;
    size_t table_size;
    tern_gid_list_t choices;
} tern_port_t;

/* The usable ports come first, the nearest at their head. */
typedef struct tern_ports {
    struct ibv_device **devices;
    tern_port_t *all;
    size_t count, usable_count;
} tern_ports_t;

/* It leaves no device open. The lists of names may be null. */
tern_ports_t tern_ports_query(char **include, char **exclude, const tern_gid_filter_t *filter);
void tern_ports_destruct(tern_ports_t *ports);

/* Describes each port with its table. The caller frees the text. */
char *tern_ports_describe(const tern_ports_t *ports);

/* Returns megabits a second. */
uint32_t tern_port_bandwidth(const tern_port_t *port);

/* This is for iWARP only. */
struct sockaddr_storage tern_socket_address_of(const tern_gid_t *gid);
