/* Asks a running rank over its control socket, and prints the answer. */
#include "cli/control_socket.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>

#include "cli/launcher.h"
#include "cli/text.h"
#include "util/control_socket.h"
#include "util/parse.h"

/* A rank greets at once, and then has to ask the others and to read debugging information. */
enum { GREETING_SECONDS = 5, ANSWER_SECONDS = 60, MOST_FOUND = 4096, MOST_ASKED = 3 };

static void set_timeout(int connection, int seconds)
{
    struct timeval timeout = {.tv_sec = seconds};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
}

/* Returns -1 if the process is no rank. */
static int connect_to(pid_t pid)
{
    struct sockaddr_un address;
    socklen_t size = tern_control_socket_address(&address, pid);
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    set_timeout(connection, GREETING_SECONDS);
    if (connect(connection, (struct sockaddr *)&address, size) != 0 ||
        tern_control_socket_peer(connection).pid != pid) {
        close(connection);
        return -1;
    }
    if (geteuid() && tern_control_socket_peer(connection).uid != geteuid())
        tern_refuse("process %d is another user's. Ask as that user, or as root.", pid);
    return connection;
}

/* Returns false if the rank does not greet. It closes the connection. */
static bool print_answer(int connection, bool as_json)
{
    if (read(connection, &(char){0}, 1) != 1) {
        close(connection);
        return false;
    }
    set_timeout(connection, ANSWER_SECONDS);
    FILE *stream = fdopen(connection, "r");
    TERN_SCOPED char *text = NULL, *json = NULL;
    if (!stream || getdelim(&text, &(size_t){0}, '\0', stream) <= 0 ||
        getdelim(&json, &(size_t){0}, '\0', stream) <= 0 || ferror(stream))
        tern_refuse(
            "the rank has not finished its answer. The job may have ended. If not, ask again.");
    fclose(stream);
    fputs(as_json ? json : text, stdout);
    tern_flush_output();
    return true;
}

int tern_query_rank(const char *process, bool as_json)
{
    size_t number;
    if (process[strspn(process, " 0123456789")] || !tern_parse_size(process, &number) || !number ||
        number > INT_MAX)
        tern_refuse("--pid needs the number of a process, not \"%s\".", process);
    static pid_t ranks[MOST_FOUND];
    pid_t pid = ranks[0] = (pid_t)number;
    if (kill(pid, 0) != 0 && errno == ESRCH)
        tern_refuse("there is no process %d on this node. Run tern-info where the job runs.", pid);
    int connection = connect_to(pid);
    size_t count = connection < 0 ? tern_find_ranks_of(pid, ranks, MOST_FOUND) : 1;
    if (!count)
        tern_refuse("process %d is no rank of a job on tern, and has none on this node that is "
                    "between MPI_Init and MPI_Finalize. If the job's ranks run on other nodes, ask "
                    "there, for one of them or for its daemon.",
                    pid);
    for (size_t i = 0; i < count && i < MOST_ASKED; i++, connection = -1) {
        connection = connection < 0 ? connect_to(ranks[i]) : connection;
        if (connection >= 0 && print_answer(connection, as_json))
            return 0;
    }
    fprintf(
        as_json ? stderr : stdout,
        "Process %d has not answered for %d s: it computes, or is stuck outside MPI, and has no "
        "progress thread to speak for it. A debugger shows where: gdb -p %d\n",
        ranks[0], GREETING_SECONDS, ranks[0]);
    tern_flush_output();
    return 1;
}
