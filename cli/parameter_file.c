/* Parses one of Open MPI's parameter files. */
#include "cli/parameter_file.h"

#include <ctype.h>

#include "cli/files.h"

static const char blanks[] = " \t\f\v";

typedef struct reading {
    const char *at, *path;
    tern_setting_t **settings;
    tern_strength_t strength;
    bool is_exported;
} reading_t;

static char *take(reading_t *reading, size_t length)
{
    reading->at += length;
    return tern_format("%.*s", (int)length, reading->at - length);
}

static bool is_in_name(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("_-.", character));
}

static char *take_name(reading_t *reading)
{
    reading->at += strspn(reading->at, blanks);
    reading->at += *reading->at == '"';
    size_t length = 0;
    while (is_in_name(reading->at[length]))
        length++;
    char *name = take(reading, length);
    reading->at += *reading->at == '"';
    return name;
}

static bool take_equals(reading_t *reading)
{
    reading->at += strspn(reading->at, blanks);
    if (*reading->at != '=')
        return false;
    reading->at++;
    return true;
}

/* A carriage return stays in the value, as it does for Open MPI. */
static char *take_value(reading_t *reading, bool is_rest_of_line)
{
    reading->at += strspn(reading->at, blanks);
    const char *start = reading->at;
    size_t line = strcspn(start, "\n");
    if (is_rest_of_line)
        return take(reading, line);
    const char *closing =
        *start == '"' || *start == '\'' ? memchr(start + 1, *start, line - 1) : NULL;
    if (closing) {
        reading->at = closing + 1;
        return tern_format("%.*s%s", (int)(closing - start - 1), start + 1,
                           closing[1] == '\r' ? "\r" : "");
    }
    /* The quote may have opened before the name, as in -x "A=b". */
    return take(reading, strcspn(start, " \t\n\""));
}

static void note(reading_t *reading, const char *name, const char *value)
{
    tern_note_setting(reading->settings, name, value, reading->path, reading->strength);
    if (reading->is_exported && tern_has_long_name(*reading->settings))
        (*reading->settings)->strength = TERN_FORCED;
}

static void read_export(reading_t *reading)
{
    TERN_SCOPED char *name = take_name(reading);
    TERN_SCOPED char *value = take_equals(reading) ? take_value(reading, false) : NULL;
    /* The semicolon keeps a carriage return from being trimmed before the list is split. */
    TERN_SCOPED char *list = tern_format("%s%s%s;", name, value ? "=" : "", value ? value : "");
    note(reading, TERN_EXPORTS_OF_FILES, list);
}

static void read_setting(reading_t *reading)
{
    TERN_SCOPED char *word = take_name(reading), *name = NULL, *value = NULL;
    if (tern_is_among(" -x --x ", word)) {
        read_export(reading);
    } else if (tern_is_among(" -mca --mca ", word)) {
        name = take_name(reading);
        value = take_value(reading, false);
    } else if (take_equals(reading)) {
        value = take_value(reading, !reading->is_exported);
    }
    if (value)
        note(reading, name ? name : word, value);
}

/* Open MPI reads on after a character that it does not know, such as a byte order mark. */
void tern_note_parameter_file(tern_setting_t **settings, const char *path, tern_strength_t strength,
                              bool is_exported)
{
    TERN_SCOPED char *text = tern_read_stream(fopen(path, "re"));
    reading_t reading = {text ? text : "", path, settings, strength, is_exported};
    while (*reading.at) {
        if (*reading.at == '#' || strncmp(reading.at, "//", 2) == 0) {
            reading.at += strcspn(reading.at, "\n");
        } else if (strncmp(reading.at, "/*", 2) == 0) {
            const char *end = strstr(reading.at + 2, "*/");
            reading.at = end ? end + 2 : "";
        } else if (is_in_name(*reading.at)) {
            read_setting(&reading);
        } else {
            reading.at++;
        }
    }
}
