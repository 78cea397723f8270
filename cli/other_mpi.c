/* Asking an MPI for its name takes tens of milliseconds, so a file is only asked if its size or
 * time differs from that of the one which the build has seen. */
#include "cli/other_mpi.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/files.h"

#define BUILT_FOR "Open MPI " TERN_MPI_VERSION
#define REBUILD                                                                                    \
    "build tern for the Open MPI 4.1, 5.0 or 6.0 that you use (./configure --with-mpi=DIR)"

static bool has_stamp(const char *path, const char *stamp)
{
    struct stat status;
    char found[64] = "";
    if (stat(path, &status) == 0)
        snprintf(found, sizeof found, "%lld.%lld", (long long)status.st_size,
                 (long long)status.st_mtime);
    return *found && strcmp(found, stamp) == 0;
}

/* Returns all that a child process prints while it runs `work`. */
static char *output_of(void (*work)(const char *), const char *path)
{
    int ends[2];
    pid_t child = pipe(ends) ? -1 : fork();
    if (child < 0)
        tern_refuse("cannot start a process: %s. Check the limits (ulimit -a).", strerror(errno));
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        work(path);
        _exit(0);
    }
    close(ends[1]);
    char *text = tern_read_stream(fdopen(ends[0], "r"));
    waitpid(child, NULL, 0);
    return text ? text : tern_format("%s", "");
}

static void print_launcher_version(const char *path)
{
    execl(path, path, "--version", NULL);
}

static void print_library_version(const char *path)
{
    static char text[1 << 16];
    int length;
    void *library = dlopen(path, RTLD_LAZY);
    int (*get)(char *, int *) = library ? dlsym(library, "MPI_Get_library_version") : NULL;
    if (get && get(text, &length) == 0)
        dprintf(STDOUT_FILENO, "%s", text);
}

void tern_offer_mpi_library(void)
{
    const char *before = getenv("LD_LIBRARY_PATH");
    TERN_SCOPED char *path = before && *before ? tern_format("%s:" TERN_MPI_LIBDIR, before) : NULL;
    setenv("LD_LIBRARY_PATH", path ? path : TERN_MPI_LIBDIR, 1);
}

/* It does what ldd does, without its shell. Nothing of the program runs. */
static void print_libraries(const char *path)
{
    Dl_info loader;
    tern_offer_mpi_library();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number
    if (dladdr((void *)getauxval(AT_BASE), &loader))
        execl(loader.dli_fname, loader.dli_fname, "--list", path, NULL);
}

/* Makes "Open MPI 5.0.7" or "MPICH 4.0.2" from what a launcher or a library says of itself. */
static char *name_of(void (*print_version)(const char *), const char *path)
{
    static const char *const marks[][2] = {
        {"Open MPI", "Open MPI"}, {"OpenRTE", "Open MPI"}, {"Intel(R) MPI", "Intel MPI"},
        {"MVAPICH", "MVAPICH"},   {"MPICH", "MPICH"},      {"HYDRA", "MPICH"}};
    TERN_SCOPED char *text = output_of(print_version, path);
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        const char *version = strstr(text, marks[i][0]);
        if (!version)
            continue;
        version += strlen(marks[i][0]);
        version += strcspn(version, "0123456789");
        return tern_format("%s %.*s", marks[i][1], (int)strcspn(version, " ,\r\n"), version);
    }
    return NULL;
}

/* Returns null if it is tern's, or does not say. */
static char *other_name(void (*print_version)(const char *), const char *path, const char *stamp)
{
    char *name = has_stamp(path, stamp) ? NULL : name_of(print_version, path);
    if (name && strcmp(name, BUILT_FOR) != 0)
        return name;
    free(name);
    return NULL;
}

static bool is_program(const char *path)
{
    return tern_is_regular_file(path) && access(path, X_OK) == 0;
}

static char *find_on_path(const char *name)
{
    TERN_SCOPED char *directories = tern_format("%s", getenv("PATH") ? getenv("PATH") : "");
    for (char *rest = directories; rest;) {
        const char *directory = strsep(&rest, ":");
        char *path = tern_format("%s/%s", *directory ? directory : ".", name);
        if (is_program(path))
            return path;
        free(path);
    }
    return NULL;
}

char *tern_conflict_on_path(void)
{
    TERN_SCOPED char *path = find_on_path("mpirun");
    TERN_SCOPED char *name =
        path ? other_name(print_launcher_version, path, TERN_MPIRUN_STAMP) : NULL;
    return name ? tern_format(
                      "tern was built for " BUILT_FOR ", but the mpirun on PATH, %s, is "
                      "that of %s, whose programs cannot run on this tern. Switch to " BUILT_FOR
                      " (" TERN_MPIRUN "), or " REBUILD ".",
                      path, name)
                : NULL;
}

void tern_check_own_mpirun(void)
{
    if (!is_program(TERN_MPIRUN)) {
        char *path = find_on_path("mpirun");
        char *name = path ? name_of(print_launcher_version, path) : NULL;
        tern_refuse("tern was built for " BUILT_FOR ", but there is no " TERN_MPIRUN
                    " here, and PATH has %s. "
                    "Install " BUILT_FOR ", or " REBUILD ".",
                    name ? name : "no MPI");
    }
    char *name = other_name(print_launcher_version, TERN_MPIRUN, TERN_MPIRUN_STAMP);
    if (name)
        tern_refuse("tern was built for " BUILT_FOR ", but " TERN_MPIRUN " is now that of %s. "
                    "Install " BUILT_FOR " again, or " REBUILD ".",
                    name);
}

static bool names_mpi_library(const char *line)
{
    static const char *const names[] = {"\tlibmpi.so", "\tlibmpi_abi.so", "\tlibmpich.so"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strncmp(line, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

/* The loader prints lines of "\tNAME => PATH (ADDRESS)". The first MPI is the one that counts. */
static char *mpi_library_of(const char *program)
{
    TERN_SCOPED char *listing = output_of(print_libraries, program);
    for (char *rest = listing; rest;) {
        const char *line = strsep(&rest, "\n");
        const char *arrow = strstr(line, " => "), *end = strrchr(line, '(');
        if (arrow && end > arrow + strlen(" => ") && names_mpi_library(line)) {
            arrow += strlen(" => ");
            return tern_format("%.*s", (int)(end - 1 - arrow), arrow);
        }
    }
    return NULL;
}

bool tern_check_program(const char *program, const char *name)
{
    TERN_SCOPED char *path = strchr(program, '/') ? NULL : find_on_path(program);
    /* mpirun looks in the working directory too. */
    if (!path)
        path = tern_format("%s%s", *program == '/' ? "" : "./", program);
    TERN_SCOPED char *library = is_program(path) ? mpi_library_of(path) : NULL;
    char *other =
        library ? other_name(print_library_version, library, TERN_MPI_LIBRARY_STAMP) : NULL;
    if (other)
        tern_refuse("tern was built for " BUILT_FOR ", but %s loads %s (%s). Use a program that is "
                    "linked with " BUILT_FOR
                    " and keep other MPIs out of LD_LIBRARY_PATH, or " REBUILD ".",
                    name, other, library);
    return library;
}
