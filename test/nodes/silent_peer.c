/* Rank 0 sends to rank 1, which for one reason or another does not answer. */
#include <signal.h>

#include "test/support/tallies.h"

static void send_short_and_long(void)
{
    transfer(0, (const int[]){8, 4 << 20}, 2, false);
}

/* Before another case, this makes its fault hit a connection that exists. */
static void contact(void)
{
    send_short_and_long();
}

/* Rank 0 alone sends, for rank 1 would otherwise be the one to find the fault. */
static void after_rank_1_has(void (*silence)(void))
{
    if (rank == 1)
        silence();
    else
        await_file("go");
    send_short_and_long();
}

static void ask_for_the_cut(void)
{
    make_file("ready");
    await_file("go");
}

static void die(void)
{
    make_file("go");
    raise(SIGKILL);
}

static void compute(void)
{
    make_file("go");
    sleep(6);
}

static void cut_off(void)
{
    after_rank_1_has(ask_for_the_cut);
}

static void killed(void)
{
    after_rank_1_has(die);
}

static void busy(void)
{
    after_rank_1_has(compute);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"contact", contact}, {"cut_off", cut_off}, {"killed", killed}, {"busy", busy}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
