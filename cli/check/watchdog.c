/* A timer's signal ends the process, since a rank that hangs may be in any library or none. Its
 * handler can only write what has been formatted before. */
#include "cli/check/watchdog.h"

#include <mpi.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { TEXT_SIZE = 768 };

/* The handler may run on another thread, and so gets one copy while the other is written. */
typedef struct text {
    char copies[2][TEXT_SIZE];
    atomic_int current;
} text_t;

static text_t kept_line, description, time_is_up;

static void vset(text_t *text, const char *format, va_list arguments)
{
    int next = !text->current;
    vsnprintf(text->copies[next], TEXT_SIZE, format, arguments);
    text->current = next;
}

static __attribute__((format(printf, 2, 3))) void set(text_t *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vset(text, format, arguments);
    va_end(arguments);
}

/* One write keeps the words of different ranks apart. */
static _Noreturn void end_with(const char *cause)
{
    char words[4 * TEXT_SIZE];
    char *end = stpcpy(words, kept_line.copies[kept_line.current]);
    end = stpcpy(stpcpy(end, "tern-check: FAILED: "), description.copies[description.current]);
    end = stpcpy(end, cause);
    (void)!write(STDERR_FILENO, words, (size_t)(end - words));
    _exit(1);
}

static void on_alarm(int number)
{
    (void)number;
    end_with(time_is_up.copies[time_is_up.current]);
}

void tern_watchdog_allow(double seconds)
{
    set(&time_is_up, ", with no end after %g s. If that is only slow, raise --timeout.\n", seconds);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarms, NULL);
    long long microseconds = (long long)(seconds * 1e6);
    struct itimerval timer = {.it_value = {microseconds / 1000000, microseconds % 1000000}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

void tern_watchdog_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vset(&description, format, arguments);
    va_end(arguments);
}

void tern_watchdog_keep_line(const char *line)
{
    set(&kept_line, "%s%s", line ? line : "", line ? "\n" : "");
}

void tern_watchdog_fail(int error)
{
    char name[MPI_MAX_ERROR_STRING] = "", cause[TEXT_SIZE];
    MPI_Error_string(error, name, &(int){0});
    snprintf(cause, sizeof cause, ", and MPI has returned %s.\n", name);
    end_with(cause);
}
