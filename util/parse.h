/* Settings as people type them. Letter case and surrounding spaces never matter. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Cuts the spaces off the end of `text`, and returns where it begins without those in front. */
char *tern_parse_trim(char *text);

/* Reads a whole number of bytes: "4096", "0x1000", "64k", "64 KiB", "1.5MB". Units are powers of
 * 1024, as everywhere in Open MPI. */
bool tern_parse_size(const char *text, size_t *size);

/* Reads seconds, or a time with a unit: "10", "2.5 s", "500ms", "5min", up to "1000h". */
bool tern_parse_time(const char *text, size_t *milliseconds);

/* Reads 1, true, yes, on, enabled, and their opposites. */
bool tern_parse_switch(const char *text, size_t *on);

/* Finds the position of `text` among `words`, which a null ends. */
bool tern_parse_word(const char *text, const char *const *words, size_t *position);
