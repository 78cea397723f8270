/* Formats strings, and ends the program with a message. */
#include "cli/text.h"

#include <stdarg.h>

const char tern_version[] = PACKAGE_VERSION;

void tern_refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", tern_program_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

void tern_flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        tern_refuse("cannot write the output: %m. Send it to a place that takes it.");
}

bool tern_is_among(const char *words, const char *word)
{
    TERN_SCOPED char *spaced = tern_format(" %s ", word);
    return strstr(words, spaced);
}

void *tern_allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        tern_refuse("out of memory");
    return memory;
}

char *tern_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        tern_refuse("out of memory");
    va_end(arguments);
    return text;
}
