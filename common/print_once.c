/* Picks the rank that prints a line: through a file on its node, and PMIx's name service between
 * nodes. The host's help channel would do the same, but that of 4.1.4 loses lines. */
#include "common/print_once.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "host/host.h"
#include "host/name_service.h"

enum { RACE_MICROSECONDS = 100000, MOST_ROUNDS = 8 };

bool tern_is_first_on_node(const char *subject)
{
    if (!opal_process_info.job_session_dir)
        return true;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tern.%s", opal_process_info.job_session_dir, subject);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno != EEXIST;
    close(file);
    return true;
}

/* Where the server names the latest publisher, a rank that stalls before it publishes is named
 * after another has been. Whoever is named first therefore leaves a second name. */
static bool claim(const char *subject)
{
    char key[NAME_MAX];
    snprintf(key, sizeof key, "tern.%s.claimed", subject);
    if (tern_host_lookup_name(key) != TERN_NO_PUBLISHER)
        return false;
    tern_host_publish_name(key);
    return true;
}

bool tern_is_first_in_job(const char *subject, bool is_repeat)
{
    if (!tern_is_first_on_node(subject))
        return false;
    uint32_t rank = tern_host_self()->proc_name.vpid;
    char key[NAME_MAX];
    snprintf(key, sizeof key, "tern.%s", subject);
    for (uint64_t round = 0; round < MOST_ROUNDS; round++) {
        if (tern_host_lookup_name(key) != TERN_NO_PUBLISHER)
            return false;
        tern_host_publish_name(key);
        /* Others that have also found nothing publish meanwhile, so that all see the same list. */
        usleep(RACE_MICROSECONDS);
        tern_publisher_t first = tern_host_lookup_name(key);
        if (first != TERN_SEVERAL_RANKS)
            return first == TERN_NO_PUBLISHER ? !is_repeat
                                              : first == TERN_THIS_RANK && claim(subject);
        tern_host_unpublish_name(key);
        usleep(tern_mix(round << 32 | rank) % RACE_MICROSECONDS);
    }
    return !is_repeat;
}

/* fprintf would write the line in pieces, between which other ranks' output gets. */
void tern_print_once(const char *subject, bool is_repeat, const char *line)
{
    if (tern_is_first_in_job(subject, is_repeat))
        dprintf(STDERR_FILENO, "tern: %s\n", line);
}
