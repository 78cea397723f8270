/* Gives the kernel's UDP between two cards' addresses the planes and the losses of the fabric. It
 * sees only calls that name their destination. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "test/cards/card.h"

/* It waits for the next one to overtake it, with a descriptor that its sender cannot close. */
static struct {
    int socket;
    struct sockaddr_in to;
    size_t size;
    char bytes[UINT16_MAX];
} held;
static int64_t held_until = NEVER;

static void release_held(void)
{
    if (held_until == NEVER)
        return;
    syscall(SYS_sendto, held.socket, held.bytes, held.size, MSG_DONTWAIT, &held.to, sizeof held.to);
    close(held.socket);
    held_until = NEVER;
}

void sockets_tend(void)
{
    if (held_until <= microseconds())
        release_held();
    else if (held_until != NEVER)
        timer_wake_at(held_until);
}

static bool hold(int socket, const struct msghdr *message, size_t size)
{
    if (size > sizeof held.bytes || (held.socket = fcntl(socket, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    memcpy(&held.to, message->msg_name, sizeof held.to);
    held.size = size;
    char *end = held.bytes;
    for (const struct iovec *piece = message->msg_iov; end < held.bytes + size; piece++)
        if (piece->iov_len)
            end = mempcpy(end, piece->iov_base, piece->iov_len);
    timer_wake_at(held_until = microseconds() + LONGEST_HOLD);
    return true;
}

static ssize_t carry(int socket, const struct msghdr *message, int flags, const port_t *from)
{
    size_t size = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        size += message->msg_iov[i].iov_len;
    HOLD_FABRIC();
    tally.udp_sends++;
    if (!ports_meet(from, port_with_address(((struct sockaddr_in *)message->msg_name)->sin_addr))) {
        tally.unreachable++;
        return (ssize_t)size;
    }
    if (by_chance(settings.lost_percent)) {
        tally.lost++;
        return (ssize_t)size;
    }
    if (by_chance(settings.duplicated_percent)) {
        tally.duplicated++;
        syscall(SYS_sendmsg, socket, message, flags);
    }
    if (held_until == NEVER && by_chance(settings.reordered_percent) &&
        hold(socket, message, size)) {
        tally.reordered++;
        return (ssize_t)size;
    }
    ssize_t sent = syscall(SYS_sendmsg, socket, message, flags);
    if (sent >= 0) {
        tally.bytes[(from - fabric->ports) % CARD_LIMIT] += size;
        release_held();
    }
    return sent;
}

/* Returns null for all traffic but that of a socket which is bound to a card's address. */
static const port_t *port_of_socket(int socket, const struct sockaddr *to, socklen_t to_size)
{
    struct sockaddr_in own = {0};
    int type = 0;
    if (!self.pid || !to || to_size < sizeof own || to->sa_family != AF_INET ||
        getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) ||
        getsockname(socket, (struct sockaddr *)&own, &(socklen_t){sizeof own}))
        return NULL;
    HOLD_FABRIC();
    return type == SOCK_DGRAM && own.sin_family == AF_INET ? port_with_address(own.sin_addr) : NULL;
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    const port_t *from = port_of_socket(fd, message->msg_name, message->msg_namelen);
    return from ? carry(fd, message, flags, from) : syscall(SYS_sendmsg, fd, message, flags);
}

EXPORT ssize_t sendto(int fd, const void *buf, size_t n, int flags, __CONST_SOCKADDR_ARG addr,
                      socklen_t addr_len)
{
    struct msghdr message = {.msg_name = (void *)addr.__sockaddr__,
                             .msg_namelen = addr_len,
                             .msg_iov = &(struct iovec){(void *)buf, n},
                             .msg_iovlen = 1};
    return sendmsg(fd, &message, flags);
}

EXPORT int sendmmsg(int fd, struct mmsghdr *vmessages, unsigned vlen, int flags)
{
    for (unsigned i = 0; i < vlen; i++) {
        ssize_t sent = sendmsg(fd, &vmessages[i].msg_hdr, flags);
        if (sent < 0)
            return i ? (int)i : -1;
        vmessages[i].msg_len = sent;
    }
    return (int)vlen;
}
