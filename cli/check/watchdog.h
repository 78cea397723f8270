/* Ends a rank that hangs or gets an error from MPI, and says what it was doing. The launcher then
 * ends the job. */
#pragma once

/* The time replaces what was left of the last. Zero is no limit. */
void tern_watchdog_allow(double seconds);

/* The text is a clause, such as "A and B are in the check C". */
void tern_watchdog_describe(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* From now on this line comes before the watchdog's own. Null takes it back. */
void tern_watchdog_keep_line(const char *line);

/* It takes one of MPI's error codes. */
_Noreturn void tern_watchdog_fail(int error);
