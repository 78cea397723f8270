/* A program on the standard ABI has tern carry its messages, and never loads libmpi. */
#include "test/support/pair.h"

static void without_libmpi(void)
{
    int major, minor;
    MPI_Abi_get_version(&major, &minor);
    EXPECT(major >= 1, "ABI %d.%d", major, minor);
    exchange_some_sizes(WORLD);

    FILE *maps = fopen("/proc/self/maps", "r");
    bool has_tern = false;
    for (char line[8192]; fgets(line, sizeof line, maps);) {
        EXPECT(!strstr(line, "/libmpi.so"), "%s", line);
        has_tern |= strstr(line, "/mca_pml_tern.so") != NULL;
    }
    fclose(maps);
    EXPECT(has_tern, "tern among the mappings");
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"without_libmpi", without_libmpi}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
