/* Tells a host that is gone from one whose rank only computes, by what the kernel knows of a
 * socket. */
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "btl/tcp/tcp.h"

enum { MOST_PROBES = 5, LONGEST_BACK_OFF = 120 };

/* This is TCP_RTO_MAX_MS, of Linux 6.15. */
enum { OPTION_LONGEST_BACK_OFF = 44 };

void tern_tcp_keep_alive(int socket)
{
    size_t timeout = tern_tcp_settings.timeout, probes = tern_min((timeout + 1) / 2, MOST_PROBES);
    tern_tcp_set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    tern_tcp_set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, tern_max(timeout / 2, 1));
    tern_tcp_set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, (timeout + 1) / 2 / probes);
    tern_tcp_set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, tern_max(probes, 2));
    /* The probes of a full window would otherwise become minutes apart. */
    tern_tcp_set_option(socket, IPPROTO_TCP, OPTION_LONGEST_BACK_OFF,
                        1000 * tern_min(timeout / 4 + 1, LONGEST_BACK_OFF));
}

static struct tcp_info info_of(int socket)
{
    struct tcp_info info = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

/* Keepalives cover only an idle connection. TCP_USER_TIMEOUT would cover the others, but also ends
 * one whose receiver only computes. That one's host still answers what it is sent. */
bool tern_tcp_is_silent(int socket)
{
    struct tcp_info info = info_of(socket);
    bool is_unanswered =
        (info.tcpi_retransmits && info.tcpi_last_data_sent < info.tcpi_last_ack_recv) ||
        info.tcpi_probes > 1;
    return is_unanswered && info.tcpi_last_ack_recv / 1000 + 1 >= tern_tcp_settings.timeout;
}

int tern_tcp_socket_state(int socket)
{
    return info_of(socket).tcpi_state;
}

bool tern_tcp_is_acknowledged(int socket)
{
    int bytes = 0;
    ioctl(socket, SIOCOUTQ, &bytes);
    return !bytes;
}
