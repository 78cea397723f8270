/* libfabric's provider shm keeps a file for each process, which must go with MPI_Finalize. */
#include <glob.h>
#include <unistd.h>

#include "test/support/harness.h"

static bool has_file(void)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/dev/shm/%d:*", (int)getpid());
    glob_t files;
    bool found = glob(pattern, 0, NULL, &files) == 0;
    globfree(&files);
    return found;
}

static void while_running(void)
{
    EXPECT(has_file(), "a file of the provider's");
}

static void aborts(void)
{
    while_running();
    printf("process %d\n", (int)getpid());
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Abort(MPI_COMM_WORLD, 3);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"while_running", while_running}, {"aborts", aborts}, {0}};
    if (run_cases(argc, argv, MPI_THREAD_SINGLE, cases) != MPI_SUCCESS)
        return 1;
    if (!has_file())
        return 0;
    fprintf(stderr, "rank %d leaves a file in /dev/shm\n", rank);
    return 1;
}
