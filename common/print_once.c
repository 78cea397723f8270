/* Picks the rank that prints a line: through a file on its node, and PMIx's name service between
 * nodes. The host's help channel would do the same, but that of 4.1.4 loses lines. */
#include "common/print_once.h"

#include <errno.h>
#include <fcntl.h>
#include <pmix.h>
#include <semaphore.h>
#include <unistd.h>

#include "host/host.h"

enum { RACE_MICROSECONDS = 100000, MOST_ROUNDS = 8 };

typedef enum { NOBODY, THIS_RANK, ANOTHER_RANK, SEVERAL_RANKS } publisher_t;

typedef struct lookup {
    publisher_t publisher;
    sem_t done;
} lookup_t;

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

/* Of those who have published the key, some servers put the earliest first and some the latest.
 * Open MPI 5.0's names none of several, and calls that a partial success. */
static void on_found(pmix_status_t status, pmix_pdata_t found[], size_t count, void *data)
{
    lookup_t *lookup = data;
    uint32_t rank = tern_host_self()->proc_name.vpid;
    if (status == PMIX_SUCCESS && count && found[0].value.type == PMIX_UINT32)
        lookup->publisher = found[0].value.data.uint32 == rank ? THIS_RANK : ANOTHER_RANK;
    else if (status == PMIX_QUERY_PARTIAL_SUCCESS || status == PMIX_ERR_PARTIAL_SUCCESS)
        lookup->publisher = SEVERAL_RANKS;
    sem_post(&lookup->done);
}

static publisher_t look_up(char *key, const pmix_info_t *range)
{
    lookup_t lookup = {.publisher = NOBODY};
    sem_init(&lookup.done, 0, 0);
    if (PMIx_Lookup_nb((char *[]){key, NULL}, range, 1, on_found, &lookup) == PMIX_SUCCESS)
        TEMP_FAILURE_RETRY(sem_wait(&lookup.done));
    sem_destroy(&lookup.done);
    return lookup.publisher;
}

bool tern_is_first_in_job(const char *subject, bool is_repeat)
{
    if (!tern_is_first_on_node(subject))
        return false;
    uint32_t rank = tern_host_self()->proc_name.vpid;
    pmix_info_t info[] = {
        {.key = PMIX_RANGE, .value = {.type = PMIX_DATA_RANGE, .data.range = PMIX_RANGE_NAMESPACE}},
        {.value = {.type = PMIX_UINT32, .data.uint32 = rank}}};
    snprintf(info[1].key, sizeof info[1].key, "tern.%s", subject);
    for (uint64_t round = 0; round < MOST_ROUNDS; round++) {
        if (look_up(info[1].key, info) != NOBODY)
            return false;
        PMIx_Publish(info, 2);
        /* Others that have also found nothing publish meanwhile, so that all see the same list. */
        usleep(RACE_MICROSECONDS);
        publisher_t first = look_up(info[1].key, info);
        if (first != SEVERAL_RANKS)
            return first == NOBODY ? !is_repeat : first == THIS_RANK;
        PMIx_Unpublish((char *[]){info[1].key, NULL}, info, 1);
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
