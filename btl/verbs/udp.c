/* Carries datagrams on the kernel's UDP, between the same addresses, for a device that has no
 * unreliable queue pairs. Each of the rail's addresses has a socket. */
#include <errno.h>

#include "btl/verbs/datagram.h"

enum { BATCH = 32, LARGEST_DATAGRAM = 4096, SOCKET_BUFFER = 2 << 20 };

static struct sockaddr_storage socket_address(const tern_verbs_rail_t *rail, size_t choice,
                                              tern_gid_t gid, uint16_t port)
{
    gid.index = port;
    struct sockaddr_storage address = tern_socket_address_of(&gid);
    if (address.ss_family == AF_INET6 && tern_gid_is_link_local(&gid))
        ((struct sockaddr_in6 *)&address)->sin6_scope_id =
            tern_port_interface_of(rail->port, &rail->address.choices.gids[choice]);
    return address;
}

/* Both families have the port in the same place. */
static uint16_t port_of(const struct sockaddr_storage *address)
{
    struct sockaddr_in start;
    memcpy(&start, address, sizeof start);
    return ntohs(start.sin_port);
}

/* Returns the socket, or -1. */
static int open_socket(const tern_verbs_rail_t *rail, size_t choice, uint16_t *port)
{
    struct sockaddr_storage address =
        socket_address(rail, choice, rail->address.choices.gids[choice], 0);
    bool is_ipv4 = address.ss_family == AF_INET;
    int file = socket(address.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (file < 0)
        return -1;
    int traffic_class = (int)tern_verbs_settings.traffic_class;
    setsockopt(file, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_TOS : IPV6_TCLASS,
               &traffic_class, sizeof traffic_class);
    setsockopt(file, SOL_SOCKET, SO_RCVBUF, &(int){SOCKET_BUFFER}, sizeof(int));
    if (bind(file, (struct sockaddr *)&address, sizeof address) ||
        getsockname(file, (struct sockaddr *)&address, &(socklen_t){sizeof address})) {
        int error = errno;
        close(file);
        errno = error;
        return -1;
    }
    *port = port_of(&address);
    return file;
}

/* An address that the kernel does not have, as RoCE v1's without IPv6, is not offered. */
static const char *open_sockets(tern_verbs_rail_t *rail)
{
    tern_gid_list_t *choices = &rail->address.choices;
    size_t count = choices->count;
    choices->count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t choice = choices->count;
        choices->gids[choice] = choices->gids[i];
        rail->datagrams.sockets[choice] =
            open_socket(rail, choice, &rail->address.udp_ports[choice]);
        choices->count += rail->datagrams.sockets[choice] >= 0;
    }
    return choices->count ? NULL : "bind";
}

static void close_sockets(tern_verbs_rail_t *rail)
{
    for (size_t i = 0; i < rail->address.choices.count; i++)
        close(rail->datagrams.sockets[i]);
}

/* Any other error counts as a loss, so that its silence ends the job in the end. */
static bool send_datagram(tern_verbs_rail_t *rail, tern_verbs_destination_t to,
                          const tern_datagram_header_t *header, tern_segment_t payload)
{
    size_t choice = to.path->own_choice;
    struct sockaddr_storage address =
        socket_address(rail, choice, to.path->peer_gid, (uint16_t)to.queue);
    struct iovec pieces[] = {{(void *)header, sizeof *header},
                             {(void *)payload.data, payload.size}};
    struct msghdr message = {
        .msg_name = &address, .msg_namelen = sizeof address, .msg_iov = pieces, .msg_iovlen = 2};
    return sendmsg(rail->datagrams.sockets[choice], &message, 0) >= 0 || errno != EAGAIN;
}

static size_t receive_datagrams(tern_verbs_rail_t *rail)
{
    size_t count = 0;
    for (size_t i = 0; i < rail->address.choices.count; i++) {
        for (size_t end = count + BATCH; count < end; count++) {
            char datagram[LARGEST_DATAGRAM];
            struct sockaddr_storage from = {0};
            ssize_t size = recvfrom(rail->datagrams.sockets[i], datagram, sizeof datagram, 0,
                                    (struct sockaddr *)&from, &(socklen_t){sizeof from});
            if (size < 0)
                break;
            tern_verbs_on_datagram(rail, (tern_segment_t){datagram, (size_t)size}, 0,
                                   port_of(&from));
        }
    }
    return count;
}

static size_t arm(tern_verbs_rail_t *rail, struct pollfd watched[TERN_GID_CHOICES])
{
    for (size_t i = 0; i < rail->address.choices.count; i++)
        watched[i] = (struct pollfd){.fd = rail->datagrams.sockets[i], .events = POLLIN};
    return rail->address.choices.count;
}

const tern_verbs_carrier_t tern_verbs_udp_carrier = {
    open_sockets, close_sockets, NULL, send_datagram, receive_datagrams, arm, .lazy_turn = 1024};
