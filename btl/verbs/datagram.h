/* Datagrams: the way to every peer that has no connection. They also carry the probes that find
 * out which ports meet, and the messages that make and close connections. */
#pragma once

#include "btl/verbs/verbs.h"

typedef struct tern_verbs_packet {
    tern_fifo_item_t link;
    tern_verbs_endpoint_t *endpoint; /* its sender, once it has arrived */
    uint32_t size;
    uint32_t sequence; /* of its first datagram, while it is sent */
    uint32_t filled;   /* bytes, while it arrives */
    uint8_t kind, tag;
    _Alignas(8) char data[];
} tern_verbs_packet_t;

typedef struct tern_verbs_destination {
    tern_verbs_path_t *path;
    uint64_t secret;
    uint32_t queue; /* or the UDP port */
} tern_verbs_destination_t;

/* A carrier moves single datagrams, and may lose, repeat or reorder them. For all but the first
 * three the datagrams' lock is held. */
typedef struct tern_verbs_carrier {
    const char *(*open)(tern_verbs_rail_t *rail); /* as tern_verbs_rail_open */
    void (*close)(tern_verbs_rail_t *rail);
    /* Does what may make a first send on the path wait long. It may be null. */
    void (*resolve)(tern_verbs_rail_t *rail, tern_verbs_path_t *path);
    /* Returns false if there is no room now. */
    bool (*send)(tern_verbs_rail_t *rail, tern_verbs_destination_t to,
                 const tern_datagram_header_t *header, tern_segment_t payload);
    /* Hands some arrivals to tern_verbs_on_datagram. Returns zero if there was nothing to do. */
    size_t (*receive)(tern_verbs_rail_t *rail);
    /* Fills in what will wake the listener at the next arrival, and returns how many. */
    size_t (*arm)(tern_verbs_rail_t *rail, struct pollfd watched[TERN_GID_CHOICES]);
    unsigned lazy_turn; /* without recent traffic, the application looks at one poll in so many */
} tern_verbs_carrier_t;

/* The first is the device's own. The second is for a device that has none. */
extern const tern_verbs_carrier_t tern_verbs_ud_carrier, tern_verbs_udp_carrier;

/* Returns about how much memory the first locks. */
size_t tern_verbs_ud_need(const tern_verbs_rail_t *rail);

static inline size_t tern_verbs_mtu_bytes(unsigned mtu)
{
    return (size_t)128 << mtu;
}

static inline tern_verbs_destination_t
tern_verbs_destination_of(const tern_verbs_endpoint_t *endpoint)
{
    return (tern_verbs_destination_t){endpoint->path, endpoint->secret, endpoint->datagram_queue};
}

/* datagram.c */
const char *tern_verbs_datagrams_open(tern_verbs_rail_t *rail);
void tern_verbs_datagrams_close(tern_verbs_rail_t *rail);

/* Delivers what has arrived. The caller is polling the rail, and holds no lock. */
int tern_verbs_datagrams_poll(tern_verbs_rail_t *rail);
void tern_verbs_datagrams_drain(tern_verbs_rail_t *rail);

/* The rest need the datagrams' lock. The first completes the header. */
bool tern_verbs_transmit(tern_verbs_rail_t *rail, tern_verbs_destination_t to,
                         tern_datagram_header_t header, tern_segment_t payload);
void tern_verbs_on_datagram(tern_verbs_rail_t *rail, tern_segment_t datagram, uint16_t lid,
                            uint32_t queue);

/* Takes some arrivals and sends what is due. Returns whether more may have arrived. */
bool tern_verbs_datagrams_serve(tern_verbs_rail_t *rail);

/* flow.c. The first three take the datagrams' lock. */

/* Returns null if too much is unacknowledged. */
tern_verbs_packet_t *tern_verbs_flow_reserve(tern_verbs_endpoint_t *endpoint, size_t size);
void tern_verbs_flow_commit(tern_verbs_endpoint_t *endpoint, tern_verbs_packet_t *packet);

/* It needs no room. */
void tern_verbs_flow_send_cm(tern_verbs_endpoint_t *endpoint, const tern_cm_message_t *message);

/* The rest need that lock. */
void tern_verbs_flow_on_arrival(tern_verbs_endpoint_t *endpoint,
                                const tern_datagram_header_t *header, tern_segment_t payload);
void tern_verbs_flow_forget(tern_verbs_endpoint_t *endpoint);
void tern_verbs_flows_advance(tern_verbs_rail_t *rail);
tern_fifo_t tern_verbs_flows_take_packets(tern_verbs_rail_t *rail);

/* Tells whether the peer has left a datagram unanswered for longer than the timeout. */
bool tern_verbs_flow_is_dead(const tern_verbs_endpoint_t *endpoint);

/* Tells whether a process that is leaving should still wait for an acknowledgement. */
bool tern_verbs_flows_are_awaited(const tern_verbs_rail_t *rail);
void tern_verbs_flows_destruct(tern_verbs_rail_t *rail);

/* listener.c. The last needs the datagrams' lock. */
const char *tern_verbs_listener_start(tern_verbs_rail_t *rail);
void tern_verbs_listener_stop(tern_verbs_rail_t *rail);

/* Has the listener write the alarm when it has work for the application. Returns false if it has
 * some already. */
bool tern_verbs_listener_arm(tern_verbs_rail_t *rail);
void tern_verbs_listener_wake(tern_verbs_rail_t *rail);
