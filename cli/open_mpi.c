/* Finds the directories of the Open MPI that tern was built for. */
#include "cli/open_mpi.h"

#include "cli/text.h"

bool tern_is_open_mpi_5(void)
{
    return TERN_MPI_VERSION[0] >= '5';
}

static bool is_moved(void)
{
    static const char *const variables[] = {"OPAL_PREFIX",      "OPAL_DESTDIR", "OPAL_SYSCONFDIR",
                                            "OPAL_DATAROOTDIR", "OPAL_DATADIR", "OPAL_PKGDATADIR"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        if (getenv(variables[i]))
            return true;
    return false;
}

/* ompi_info takes a moment, so it is asked only if the build's answer may no longer hold. */
static char *file_in(const char *kind, const char *built_with, const char *name)
{
    TERN_SCOPED char *command =
        tern_format("'" TERN_OMPI_INFO "' --parsable --path %s 2>/dev/null", kind);
    // NOLINTNEXTLINE(cert-env33-c): the command has no text of the user's
    FILE *answer = is_moved() ? popen(command, "r") : NULL;
    char directory[4096];
    bool is_told = answer && fscanf(answer, "path:%*[^:]:%4095[^\n]", directory) == 1;
    if (answer)
        pclose(answer);
    return tern_format("%s/%s", is_told ? directory : built_with, name);
}

char *tern_open_mpi_site_file(const char *name)
{
    return file_in("sysconfdir", TERN_MPI_SYSCONFDIR, name);
}

char *tern_open_mpi_data_file(const char *name)
{
    return file_in("pkgdatadir", TERN_MPI_PKGDATADIR, name);
}
