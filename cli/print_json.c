/* Prints tern-info's findings as JSON. */
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/print.h"

/* Paths and the names of devices need not be UTF-8, but JSON must. */
static void print_string(const char *text)
{
    putchar('"');
    while (*text) {
        wchar_t character;
        int length = mbtowc(&character, text, MB_CUR_MAX);
        if (length < 1 || character > 0x10ffff)
            fputs("\\ufffd", stdout);
        else if (character < ' ' || character == '"' || character == '\\')
            printf("\\u%04x", (unsigned)character);
        else
            fwrite(text, 1, (size_t)length, stdout);
        text += length < 1 ? 1 : length;
    }
    putchar('"');
}

// NOLINTNEXTLINE(misc-no-recursion): a tree
static void print_value(const tern_info_t *item, int indent)
{
    if (item->kind == TERN_INFO_RECORD || item->kind == TERN_INFO_LIST) {
        const char *brackets = item->kind == TERN_INFO_LIST ? "[]" : "{}";
        putchar(brackets[0]);
        for (const tern_info_t *member = item->first; member; member = member->next) {
            printf("\n%*s", indent + 2, "");
            if (member->key)
                printf("\"%s\": ", member->key);
            print_value(member, indent + 2);
            printf(member->next ? "," : "\n%*s", indent, "");
        }
        putchar(brackets[1]);
    } else if (item->kind == TERN_INFO_FLAG) {
        fputs(item->number ? "true" : "false", stdout);
    } else if (item->text) {
        print_string(item->text);
    } else if (item->kind == TERN_INFO_TEXT || item->number == UINT64_MAX) {
        fputs("null", stdout);
    } else {
        printf("%" PRIu64, item->number);
    }
}

void tern_print_json(const tern_info_t *report)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    print_value(report, 0);
    putchar('\n');
}
