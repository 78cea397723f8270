/* Members of a communicator agree on its epoch, whatever other groups they have been in. */
#include "pml/match/epochs.h"
#include "test/support/unit.h"

enum { RANKS = 12, GROUPS = 1 << RANKS, JOBS = 600, ID = 3 };

/* A process's name is its job and its rank, as in Open MPI. */
static tern_digest_t digest_of(uint32_t job, unsigned ranks)
{
    tern_digest_t digest = {0};
    for (uint64_t rank = 0; rank < RANKS; rank++)
        if (ranks >> rank & 1)
            tern_digest_add(&digest, (uint64_t)job << 32 | rank);
    return digest;
}

static uint16_t first_epoch(tern_digest_t members)
{
    tern_epochs_t epochs = {0};
    uint16_t epoch = tern_epochs_next(&epochs, members, ID);
    tern_epochs_destruct(&epochs);
    return epoch;
}

TEST(no_group_counts_for_another)
{
    for (int i = 0; i < JOBS; i++) {
        uint32_t job = (uint32_t)random_word() << 16 | 1;
        tern_epochs_t of_old_hand = {0};
        for (unsigned ranks = 1; ranks < GROUPS; ranks += 2) {
            tern_digest_t members = digest_of(job, ranks);
            assert_int_equal(tern_epochs_next(&of_old_hand, members, ID), first_epoch(members));
        }
        tern_epochs_destruct(&of_old_hand);
    }
}

TEST(groups_that_agree_in_half_of_their_digest_are_apart)
{
    tern_epochs_t epochs = {0};
    uint64_t first = random_word();
    for (uint16_t round = 0; round < 3; round++)
        for (uint64_t second = 0; second < 50; second++) {
            tern_digest_t members = {first, second};
            assert_int_equal(tern_epochs_next(&epochs, members, ID),
                             (uint16_t)(first_epoch(members) + round));
        }
    tern_epochs_destruct(&epochs);
}

RUN_CASES(CASE(no_group_counts_for_another),
          CASE(groups_that_agree_in_half_of_their_digest_are_apart))
