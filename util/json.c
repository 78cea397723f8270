/* Indents, separates and escapes. */
#include "util/json.h"

#include <inttypes.h>

static void begin_value(tern_json_t *json, const char *key)
{
    if (json->depth)
        fprintf(json->stream, "%s\n%*s", json->has_member ? "," : "", 2 * json->depth, "");
    if (key)
        fprintf(json->stream, "\"%s\": ", key);
    json->has_member = true;
}

void tern_json_open(tern_json_t *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, json->stream);
    json->depth++;
    json->has_member = false;
}

void tern_json_close(tern_json_t *json, char bracket)
{
    json->depth--;
    if (json->has_member)
        fprintf(json->stream, "\n%*s", 2 * json->depth, "");
    fprintf(json->stream, json->depth ? "%c" : "%c\n", bracket);
    json->has_member = true;
}

/* Returns the bytes of the first character, or zero if they are not UTF-8. The C library would need
 * a locale for this, which is the application's to set. */
static size_t character_size(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*text < 0x80)
        return 1;
    if (*text < 0xc0 || *text >= 0xf8)
        return 0;
    size_t size = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    uint32_t code = *text & 0x7f >> size;
    for (size_t i = 1; i < size; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[size] && code <= 0x10ffff && !is_surrogate ? size : 0;
}

void tern_json_text(tern_json_t *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (!text) {
        fputs("null", json->stream);
        return;
    }
    fputc('"', json->stream);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t size = character_size(at);
        if (!size)
            fputs("\\ufffd", json->stream);
        else if (*at < ' ' || *at == '"' || *at == '\\')
            fprintf(json->stream, "\\u%04x", *at);
        else
            fwrite(at, 1, size, json->stream);
        at += tern_max(size, 1);
    }
    fputc('"', json->stream);
}

void tern_json_number(tern_json_t *json, const char *key, uint64_t number)
{
    begin_value(json, key);
    fprintf(json->stream, "%" PRIu64, number);
}

void tern_json_number_if_any(tern_json_t *json, const char *key, int64_t number)
{
    if (number < 0)
        tern_json_text(json, key, NULL);
    else
        tern_json_number(json, key, (uint64_t)number);
}

void tern_json_flag(tern_json_t *json, const char *key, bool flag)
{
    begin_value(json, key);
    fputs(flag ? "true" : "false", json->stream);
}

void tern_json_seconds(tern_json_t *json, const char *key, uint64_t nanoseconds)
{
    uint64_t microseconds = (nanoseconds + 500) / 1000;
    begin_value(json, key);
    fprintf(json->stream, "%" PRIu64 ".%06" PRIu64, microseconds / 1000000, microseconds % 1000000);
}
