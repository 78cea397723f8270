/* What the stand-in prints: broken rules, its own failures, and the tallies. */
#include <stdarg.h>

#include "test/cards/card.h"

tallies_t tally;

static _Noreturn void stop(const char *heading, const char *format, va_list arguments)
{
    char text[512];
    vsnprintf(text, sizeof text, format, arguments);
    dprintf(STDERR_FILENO, "%s: %s\n", heading, text);
    abort();
}

void broken(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    stop("broken rule", format, arguments);
}

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    stop("the stand-in gives up", format, arguments);
}

void *zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        give_up("out of memory");
    return memory;
}

#define PRINT_TALLY(name) end += sprintf(end, " " #name "=%zu", tally.name);

/* One write keeps the line whole among those of other ranks. */
void tallies_print(void)
{
    char line[4096], *end = line;
    const char *rank = getenv("PMIX_RANK");
    end += sprintf(end, "tallies of rank %.10s:", rank ? rank : "0");
    TALLIES(PRINT_TALLY)
    for (size_t i = 0; i < settings.cards; i++)
        end += sprintf(end, " bytes_%zu=%zu registered_bytes_%zu=%zu", i, tally.bytes[i], i,
                       tally.registered_bytes[i]);
    dprintf(STDERR_FILENO, "%s\n", line);
}
