/* Where tern-info reaches a running rank: a socket with no file, named after the process. */
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define TERN_CONTROL_SOCKET_PREFIX "tern-"

static inline socklen_t tern_control_socket_address(struct sockaddr_un *address, pid_t pid)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          TERN_CONTROL_SOCKET_PREFIX "%d", pid);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

/* Returns the process at the other end. Its id is zero if that cannot be told. */
static inline struct ucred tern_control_socket_peer(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

/* If this fails, only tern-info --pid does, and says so. */
static inline int tern_control_socket_listen(void)
{
    struct sockaddr_un address;
    socklen_t size = tern_control_socket_address(&address, getpid());
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, size) == 0)
        listen(listener, SOMAXCONN);
    return listener;
}

/* Returns a client of this user's or root's that is still connected, or -1. It has been greeted
 * with one byte, and a send to it blocks for a second at most. */
static inline int tern_control_socket_accept(int listener)
{
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0)
        return -1;
    uid_t user = tern_control_socket_peer(client).uid;
    setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
    if ((user == geteuid() || user == 0) && send(client, "", 1, MSG_NOSIGNAL) == 1)
        return client;
    close(client);
    return -1;
}
