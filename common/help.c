/* Renders help topics to standard error, and ends the job after fatal ones. */
#include "common/help.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "tern/lock.h"
#include "util/memory.h"

enum { TIMEOUT_SECONDS = 10 };

static const char help_file[] = "help-tern.txt";

/* The host's reader of help files is not reentrant. */
static tern_lock_t help_lock;

/* The file lies beside the components, so that an installation can be moved. */
static void locate_help_file(void)
{
    Dl_info self;
    char path[PATH_MAX];
    if (dladdr(help_file, &self) && realpath(self.dli_fname, path))
        opal_show_help_add_dir(dirname(path));
}

/* Writes directly: what goes through the launcher's help channel can be lost in an abort. */
static void show(const char *topic, bool framed, va_list arguments)
{
    tern_lock_acquire(&help_lock);
    locate_help_file();
    char *text = opal_show_help_vstring(help_file, topic, framed, arguments);
    tern_lock_release(&help_lock);
    fputs(text ? text : topic, stderr);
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
    tern_host_abort();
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
    tern_host_abort();
}
