/* Reads text files, and copies those whose line ends mpirun would misread. */
#include "cli/files.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool tern_is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

char *tern_read_stream(FILE *file)
{
    if (!file)
        return NULL;
    char *text = NULL;
    if (getdelim(&text, &(size_t){0}, '\0', file) < 0) {
        free(text);
        text = ferror(file) ? NULL : tern_format("%s", "");
    }
    fclose(file);
    return text;
}

char *tern_name_for_mpirun(const char *path, const char *text)
{
    if (!text || (tern_is_regular_file(path) && !strstr(text, "\r\n")))
        return tern_format("%s", path);
    int copy = memfd_create("tern-run", 0);
    FILE *stream = copy < 0 ? NULL : fdopen(dup(copy), "w");
    for (; stream && *text; text++)
        if (text[0] != '\r' || text[1] != '\n')
            fputc(*text, stream);
    if (!stream || fclose(stream) != 0)
        tern_refuse("cannot copy %s for mpirun: %m. Make it a regular file with LF line ends.",
                    path);
    return tern_format("/proc/self/fd/%d", copy);
}
