/* Where tern-info reaches a running rank: a socket with no file, named after the process. */
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

static inline socklen_t tern_control_socket_address(struct sockaddr_un *address, pid_t pid)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "tern-%d", pid);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

/* The process at the other end. Its id is zero if that cannot be told. */
static inline struct ucred tern_control_socket_peer(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}
