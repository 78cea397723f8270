/* Plain traffic, for the tests of addresses, links and settings. */
#include "test/tcp/counted.h"

static void short_and_long(void)
{
    exchange_with_all(8, 0);
    exchange_with_all(1 << 20, 1);
}

/* Rank 1 begins to connect a little later, and is overtaken by the connection of rank 0. */
static void staggered(void)
{
    meet("start");
    usleep(rank * 150000);
    exchange_with_all(8, 0);
}

/* There are several, since a further link may connect only while the first is under way. */
static void long_messages(void)
{
    for (int i = 0; i < 8; i++)
        (rank ? receive_filled : send_filled)(1 - rank, 8 << 20, i);
}

static void all_sizes(void)
{
    int sizes[64], count = 0;
    for (int power = 1; power <= 1 << 20; power *= 2)
        for (int offset = -1; offset <= 1; offset++)
            sizes[count++] = power + offset;
    transfer(0, sizes, count, true);
    transfer(1, sizes, count, false);
    for (int i = 0; i < count; i++)
        exchange(1 - rank, 1 - rank, sizes[i], 3);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"short_and_long", short_and_long},
                                        {"long_messages", long_messages},
                                        {"staggered", staggered},
                                        {"all_sizes", all_sizes},
                                        {0}};
    (void)argc;
    return run_counted(argv, MPI_THREAD_SINGLE, cases);
}
