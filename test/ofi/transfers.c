/* Traffic between ranks 0 and 1 for the strict provider, and the counters that it moved. */
#include "test/support/tallies.h"

static const char *const names[] = {
    "pml_tern_medium_messages", "pml_tern_runt_messages",     "pml_tern_notified_writes",
    "pml_tern_copied_bytes",    "pml_tern_got_bytes",         "pml_tern_put_bytes",
    "pml_tern_out_of_order",    "btl_tern_ofi_notifications", "btl_tern_ofi_refusals",
    "btl_tern_ofi_rail0_bytes", "btl_tern_ofi_rail1_bytes"};
static counter_t opened[COUNT_OF(names)];

static void open_counters(void)
{
    for (int i = 0; i < COUNT_OF(names); i++)
        opened[i] = counter_open(names[i]);
}

static void print_counters(void)
{
    for (int i = 0; i < COUNT_OF(names); i++)
        print_sum(names[i], counter_read(opened[i]));
    fflush(stdout);
}

static void mixed(void)
{
    static const int choices[] = {0,     1,     513,   8100,   8192,   8193,
                                  30001, 65536, 70001, 140003, 1100011};
    int sizes[3 * COUNT_OF(choices)];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = choices[i * 5 % COUNT_OF(choices)];
    for (int round = 0; round < 4; round++)
        transfer(round % 2, sizes, COUNT_OF(sizes), round / 2);
}

/* More at once than a rail has cookies, receives, or room for completions. */
static void crowd(void)
{
    int sizes[700];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = 20000 + i;
    transfer(0, sizes, COUNT_OF(sizes), true);
}

/* The cache's registration for sending lacks the rights that receiving needs. */
static void there_and_back(void)
{
    enum { SIZE = 300000 };
    char *buffer = allocate(SIZE);
    for (int round = 0; round < 4; round++) {
        if (rank == round % 2) {
            fill(buffer, SIZE, round);
            MPI_Send(buffer, SIZE, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, SIZE, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        expect_filled(buffer, SIZE, round);
    }
    free(buffer);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"open_counters", open_counters},
                                        {"mixed", mixed},
                                        {"crowd", crowd},
                                        {"there_and_back", there_and_back},
                                        {"print_counters", print_counters},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
