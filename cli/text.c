#include "cli/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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
