/* Renders help topics to standard error, and ends the job after fatal ones. */
#include "common/help.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/help_topics.h"
#include "util/memory.h"

enum { TIMEOUT_SECONDS = 10 };

/* Open MPI frames its own messages with this line. */
#define FRAME "--------------------------------------------------------------------------\n"

static const char *format_of(const char *topic)
{
    const tern_help_topic_t *each = tern_help_topics;
    while (each->name && strcmp(each->name, topic) != 0)
        each++;
    return each->format;
}

/* Writes directly: what goes through the launcher's help channel can be lost in an abort. It writes
 * once, so that no other rank's output gets in between. */
static void show(const char *topic, bool framed, va_list arguments)
{
    const char *format = format_of(topic), *frame = framed ? FRAME : "";
    char *text, *whole;
    if (!format || vasprintf(&text, format, arguments) < 0)
        text = NULL;
    if (!text || asprintf(&whole, "%s%s%s", frame, text, frame) < 0)
        whole = NULL;
    fputs(whole ? whole : topic, stderr);
    free(whole);
    free(text);
}

void tern_notice(const char *topic, ...)
{
    va_list arguments;
    va_start(arguments, topic);
    show(topic, false, arguments);
    va_end(arguments);
}

void tern_fatal(const char *topic, ...)
{
    va_list arguments;
    va_start(arguments, topic);
    show(topic, true, arguments);
    va_end(arguments);
    tern_host_exit(EXIT_FAILURE);
}

void tern_wait_for_abort(void)
{
    sleep(TIMEOUT_SECONDS);
}

void tern_wait_for_first_rank(void)
{
    if (tern_host_local_rank())
        tern_wait_for_abort();
}

void (*tern_explain_memory)(void);

void tern_out_of_memory(size_t size)
{
    /* Rendering a help topic would need memory. */
    fprintf(stderr,
            "tern: rank %d on %s is out of memory and cannot allocate %zu bytes. Give the job more "
            "memory, or have it receive its messages sooner.\n",
            tern_host_rank(tern_host_self()), tern_host_name(tern_host_self()), size);
    if (tern_explain_memory)
        tern_explain_memory();
    tern_host_exit(EXIT_FAILURE);
}
