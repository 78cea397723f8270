/* This node's RDMA ports, and which of them the settings leave. */
#pragma once

#include <infiniband/verbs.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/socket.h>

#include "btl/verbs/settings.h"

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
    uint8_t position; /* by name, among the usable ports */
    uint16_t pkey, pkey_index;
    struct ibv_device_attr limits;
    struct ibv_port_attr state;
    tern_gid_entry_t *table;
    size_t table_size;
    tern_gid_list_t choices;
} tern_port_t;

/* The usable ports come first: the fastest, and of those the nearest, at their head. */
typedef struct tern_ports {
    struct ibv_device **devices;
    tern_port_t *all;
    size_t count, usable_count;
} tern_ports_t;

/* It leaves no device open. The ranks of a node begin with different ones of equal ports. */
tern_ports_t tern_ports_query(const tern_verbs_settings_t *settings, size_t local_rank);
void tern_ports_destruct(tern_ports_t *ports);

/* Describes each port with its table. The caller frees the text. */
char *tern_ports_describe(const tern_ports_t *ports);

/* Returns megabits a second. */
uint32_t tern_port_bandwidth(const tern_port_t *port);

/* Returns where the table holds the address now. It moves when it is removed and added again. */
uint8_t tern_port_index_of(const tern_port_t *port, struct ibv_context *context,
                           const tern_gid_t *gid);

/* Returns the index of the interface that has this address. */
unsigned tern_port_interface_of(const tern_port_t *port, const tern_gid_t *gid);

/* The index of the GID stands for the TCP or UDP port. */
struct sockaddr_storage tern_socket_address_of(const tern_gid_t *gid);
