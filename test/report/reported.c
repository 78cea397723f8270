/* Traffic whose figures are known. */
#include "test/support/tallies.h"

static char data[1 << 20], got[1 << 20];

static void ring_with_markup(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "</td><img src=x onerror=alert(1)>&amp;\"");
    for (int i = 0; i < 10; i++)
        MPI_Sendrecv(data, (rank + 1) << 16, MPI_BYTE, (rank + 1) % ranks, 0, got, sizeof got,
                     MPI_BYTE, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

static void last_first(void)
{
    for (int i = 0; rank == 0 && i <= 4000; i++)
        MPI_Send(data, 4000, MPI_BYTE, 1, i == 4000, MPI_COMM_WORLD);
    for (int i = 0; rank == 1 && i <= 4000; i++)
        MPI_Recv(got, 4000, MPI_BYTE, 0, i == 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void expect_counted(const char *name, int size, unsigned long long expected)
{
    counter_t counter = counter_open(name);
    MPI_Sendrecv(data, size, MPI_BYTE, 1 - rank, 0, got, size, MPI_BYTE, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(counter_read(counter) == expected, "%s counted %llu", name, counter_read(counter));
}

static void variables(void)
{
    expect_counted("pml_tern_eager_bytes", 100, 100);
    expect_counted("pml_tern_medium_bytes", 20000, 20000);
    expect_counted("pml_tern_rendezvous_bytes", sizeof data, sizeof data);
    expect_counted("pml_tern_bytes_on_tern_shm", 77, 77);
    expect_counted("pml_tern_messages_on_tern_shm", 77, 1);
    expect_counted("pml_tern_messages_on_tern_self", 77, 0);
    counter_t posted = counter_open("pml_tern_posted_receives");
    MPI_Request requests[200];
    for (int i = 0; i < COUNT_OF(requests); i++)
        MPI_Irecv(got, 0, MPI_BYTE, 0, i, MPI_COMM_SELF, &requests[i]);
    EXPECT(counter_read(posted) == COUNT_OF(requests), "%llu", counter_read(posted));
    for (int i = 0; i < COUNT_OF(requests); i++)
        MPI_Send(data, 0, MPI_BYTE, 0, i, MPI_COMM_SELF);
    MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
    EXPECT(counter_read(posted) == 0, "%llu", counter_read(posted));
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"ring_with_markup", ring_with_markup},
                                        {"last_first", last_first},
                                        {"variables", variables},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
