/* Parses sizes, times, switches and choices. */
#include "util/parse.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char spaces[] = " \t\r\n";

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, spaces);
}

char *tern_parse_trim(char *text)
{
    for (char *end = text + strlen(text); end > text && strchr(spaces, end[-1]);)
        *--end = '\0';
    return text + strspn(text, spaces);
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

bool tern_parse_word(const char *text, const char *const *words, size_t *position)
{
    text = skip_spaces(text);
    for (size_t i = 0; words[i]; i++) {
        size_t length = strlen(words[i]);
        if (strncasecmp(text, words[i], length) == 0 && !*skip_spaces(text + length)) {
            *position = i;
            return true;
        }
    }
    return false;
}

bool tern_parse_switch(const char *text, size_t *on)
{
    static const char *const words[] = {"0",   "1",  "false",    "true",    "no", "yes",
                                        "off", "on", "disabled", "enabled", NULL};
    size_t position;
    if (!tern_parse_word(text, words, &position))
        return false;
    *on = position % 2;
    return true;
}

/* It avoids strtod, whose decimal point is that of the application's locale. */
bool tern_parse_size(const char *text, size_t *size)
{
    static const char *const units[] = {"",   "b",   "bytes", "k",  "kb",  "kib", "m",
                                        "mb", "mib", "g",     "gb", "gib", NULL};
    text = skip_spaces(text);
    if (!is_digit(*text))
        return false;
    char *rest;
    int base = strncasecmp(text, "0x", 2) == 0 ? 16 : 10;
    errno = 0;
    size_t value = strtoull(text, &rest, base), divisor = 1, unit;
    bool overflow = errno != 0;
    if (base == 10 && *rest == '.') {
        for (rest++; is_digit(*rest); rest++) {
            overflow |= __builtin_mul_overflow(value, 10, &value);
            overflow |= __builtin_add_overflow(value, *rest - '0', &value);
            overflow |= __builtin_mul_overflow(divisor, 10, &divisor);
        }
    }
    if (overflow || !tern_parse_word(rest, units, &unit))
        return false;
    size_t scale = (size_t)1 << (unit / 3 * 10);
    /* "4.000" is 4 to some and 4000 to others. */
    if (divisor > 1 && scale == 1)
        return false;
    if (__builtin_mul_overflow(value, scale, &value) || value % divisor)
        return false;
    *size = value / divisor;
    return true;
}

bool tern_parse_time(const char *text, size_t *milliseconds)
{
    static const char *const units[] = {"",  "s",   "sec",     "seconds", "ms",
                                        "m", "min", "minutes", "h",       NULL};
    static const uint64_t scales[] = {1000, 1000, 1000, 1000, 1, 60000, 60000, 60000, 3600000};
    const uint64_t most = 1000 * scales[8];
    uint64_t value = 0, divisor = 0;
    size_t digits = 0, unit;
    for (text = skip_spaces(text); is_digit(*text) || (*text == '.' && !divisor); text++) {
        divisor = *text == '.' ? 1 : 10 * divisor;
        digits += *text != '.';
        value = *text == '.' ? value : 10 * value + (uint64_t)(*text - '0');
    }
    if (!digits || digits > 12 || !tern_parse_word(text, units, &unit))
        return false;
    divisor += !divisor;
    value = (value * scales[unit] + divisor - 1) / divisor;
    if (value > most)
        return false;
    *milliseconds = value;
    return true;
}
