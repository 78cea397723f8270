/* Asks a running rank over its control socket, and prints the answer. */
#include "cli/control_socket.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>

#include "cli/text.h"
#include "util/control_socket.h"
#include "util/parse.h"

enum { TIMEOUT_SECONDS = 5 };

static int connect_to(pid_t pid)
{
    if (kill(pid, 0) != 0 && errno == ESRCH)
        tern_refuse("there is no process %d on this node. Run tern-info where the rank runs.", pid);
    struct sockaddr_un address;
    socklen_t size = tern_control_socket_address(&address, pid);
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (connect(connection, (struct sockaddr *)&address, size) != 0 ||
        tern_control_socket_peer(connection).pid != pid)
        tern_refuse("process %d is no rank of a job on tern, or is not between MPI_Init and "
                    "MPI_Finalize. Give the number of the program itself, not that of mpirun.",
                    pid);
    if (geteuid() && tern_control_socket_peer(connection).uid != geteuid())
        tern_refuse("process %d is another user's. Ask as that user, or as root.", pid);
    return connection;
}

int tern_query_rank(const char *process)
{
    size_t pid;
    if (process[strspn(process, " 0123456789")] || !tern_parse_size(process, &pid) || !pid ||
        pid > INT_MAX)
        tern_refuse("--pid needs the number of a process, not \"%s\".", process);
    int connection = connect_to((pid_t)pid);
    bool has_answered = false;
    char text[BUFSIZ];
    for (ssize_t size; (size = read(connection, text, sizeof text)) > 0; has_answered = true)
        fwrite(text, 1, (size_t)size, stdout);
    close(connection);
    if (!has_answered)
        printf("Process %zu has not waited in MPI for %d s: it computes, or is stuck outside MPI. "
               "A debugger shows where: gdb -p %zu\n",
               pid, TIMEOUT_SECONDS, pid);
    tern_flush_output();
    return !has_answered;
}
