/* Reads from /proc which processes are ranks, and who has started them. */
#include "cli/launcher.h"

#include <glob.h>
#include <unistd.h>

#include "cli/text.h"
#include "util/control_socket.h"

/* Returns the number behind `prefix` in the first entry of the file that begins with it, or 0. */
static unsigned long number_in(pid_t process, const char *file, int separator, const char *prefix)
{
    TERN_SCOPED char *path = tern_format("/proc/%d/%s", process, file), *entry = NULL;
    FILE *stream = fopen(path, "r");
    unsigned long number = 0;
    for (size_t size = 0; stream && !number && getdelim(&entry, &size, separator, stream) > 0;)
        if (strncmp(entry, prefix, strlen(prefix)) == 0)
            number = strtoul(entry + strlen(prefix), NULL, 10);
    if (stream)
        fclose(stream);
    return number;
}

static bool descends_from(pid_t process, pid_t ancestor)
{
    while (process && process != ancestor)
        process = (pid_t)number_in(process, "status", '\n', "PPid:");
    return process;
}

static bool has_socket(pid_t process, const char *inode)
{
    TERN_SCOPED char *pattern = tern_format("/proc/%d/fd/*", process);
    TERN_SCOPED char *wanted = tern_format("socket:[%s]", inode);
    glob_t links = {0};
    glob(pattern, GLOB_NOSORT, NULL, &links);
    bool has_it = false;
    for (size_t i = 0; i < links.gl_pathc && !has_it; i++) {
        char target[64] = "";
        has_it = readlink(links.gl_pathv[i], target, sizeof target - 1) > 0 &&
                 strcmp(target, wanted) == 0;
    }
    globfree(&links);
    return has_it;
}

static bool listens_in(const char *table, pid_t process, unsigned long port)
{
    TERN_SCOPED char *line = NULL, *wanted = tern_format("%04lX", port);
    FILE *stream = fopen(table, "r");
    bool listens = false;
    for (size_t size = 0; stream && !listens && getline(&line, &size, stream) > 0;) {
        char local_port[5], inode[24];
        listens = sscanf(line, "%*s %*[0-9A-F]:%4s %*s 0A %*s %*s %*s %*s %*s %23s", local_port,
                         inode) == 2 &&
                  strcmp(local_port, wanted) == 0 && has_socket(process, inode);
    }
    if (stream)
        fclose(stream);
    return listens;
}

/* Slurm's daemon starts the ranks, and tells each the port on which its srun listens. */
static bool is_task_of(pid_t rank, pid_t srun)
{
    unsigned long port = number_in(rank, "environ", '\0', "SLURM_SRUN_COMM_PORT=");
    return port &&
           (listens_in("/proc/net/tcp", srun, port) || listens_in("/proc/net/tcp6", srun, port));
}

static int by_id(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

size_t tern_find_ranks_of(pid_t launcher, pid_t *ranks, size_t most)
{
    static const char prefix[] = " @" TERN_CONTROL_SOCKET_PREFIX;
    TERN_SCOPED char *line = NULL;
    FILE *sockets = fopen("/proc/net/unix", "r");
    size_t count = 0;
    for (size_t size = 0; sockets && count < most && getline(&line, &size, sockets) > 0;) {
        const char *name = strstr(line, prefix);
        pid_t rank = name ? (pid_t)strtol(name + strlen(prefix), NULL, 10) : 0;
        if (rank > 0 && (descends_from(rank, launcher) || is_task_of(rank, launcher)))
            ranks[count++] = rank;
    }
    if (sockets)
        fclose(sockets);
    qsort(ranks, count, sizeof *ranks, by_id);
    return count;
}
