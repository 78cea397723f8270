#include "common/election.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pmix.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "util/table.h"

bool tern_is_first_on_node(const char *directory, const char *subject)
{
    if (!directory)
        return true;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tern.%s", directory, subject);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno != EEXIST;
    close(file);
    return true;
}

enum { RIVALS_MICROSECONDS = 100000, MOST_ROUNDS = 8 };

typedef struct ballot {
    unsigned rank;
    tern_election_t result;
    sem_t counted;
} ballot_t;

/* Of those who have published the key, some servers put the earliest first and some the latest.
 * Open MPI 5.0's names none of several, and calls that a partial success. */
static void count_votes(pmix_status_t status, pmix_pdata_t votes[], size_t count, void *data)
{
    ballot_t *ballot = data;
    if (status == PMIX_SUCCESS && count && votes[0].value.type == PMIX_UINT32)
        ballot->result =
            votes[0].value.data.uint32 == ballot->rank ? TERN_ELECTION_WON : TERN_ELECTION_LOST;
    else if (status == PMIX_QUERY_PARTIAL_SUCCESS || status == PMIX_ERR_PARTIAL_SUCCESS)
        ballot->result = TERN_ELECTION_TIED;
    sem_post(&ballot->counted);
}

static tern_election_t look_up(char *key, const pmix_info_t *range, unsigned rank)
{
    ballot_t ballot = {.rank = rank, .result = TERN_ELECTION_IMPOSSIBLE};
    sem_init(&ballot.counted, 0, 0);
    if (PMIx_Lookup_nb((char *[]){key, NULL}, range, 1, count_votes, &ballot) == PMIX_SUCCESS)
        while (sem_wait(&ballot.counted))
            continue;
    sem_destroy(&ballot.counted);
    return ballot.result;
}

tern_election_t tern_elect_in_job(const char *subject, unsigned rank)
{
    pmix_info_t vote[] = {
        {.key = PMIX_RANGE, .value = {.type = PMIX_DATA_RANGE, .data.range = PMIX_RANGE_NAMESPACE}},
        {.value = {.type = PMIX_UINT32, .data.uint32 = rank}}};
    snprintf(vote[1].key, sizeof vote[1].key, "tern.%s", subject);
    for (uint64_t round = 0; round < MOST_ROUNDS; round++) {
        if (look_up(vote[1].key, vote, rank) != TERN_ELECTION_IMPOSSIBLE)
            return TERN_ELECTION_LOST;
        PMIx_Publish(vote, 2);
        /* Rivals that have also found nothing publish meanwhile, so that all see the same list. */
        usleep(RIVALS_MICROSECONDS);
        tern_election_t result = look_up(vote[1].key, vote, rank);
        if (result != TERN_ELECTION_TIED)
            return result;
        PMIx_Unpublish((char *[]){vote[1].key, NULL}, vote, 1);
        usleep(tern_hash(round << 32 | rank) % RIVALS_MICROSECONDS);
    }
    return TERN_ELECTION_IMPOSSIBLE;
}
