/* Writes JSON as it goes. Nothing here depends on the locale. */
#pragma once

#include <stdio.h>

#include "util/base.h"

/* Only the stream has to be set at first. */
typedef struct tern_json {
    FILE *stream;
    int depth;
    bool has_member; /* the innermost object or array */
} tern_json_t;

/* In each of these the key is null within an array, and for the outermost value. */
void tern_json_open(tern_json_t *json, const char *key, char bracket);
void tern_json_close(tern_json_t *json, char bracket);

/* A null text is null. Paths and names need not be UTF-8, so their other bytes become U+FFFD. */
void tern_json_text(tern_json_t *json, const char *key, const char *text);
void tern_json_number(tern_json_t *json, const char *key, uint64_t number);
void tern_json_flag(tern_json_t *json, const char *key, bool flag);
void tern_json_seconds(tern_json_t *json, const char *key, uint64_t nanoseconds);

/* A negative number is null. */
void tern_json_number_if_any(tern_json_t *json, const char *key, int64_t number);
