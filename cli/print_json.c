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
static void print_value(const tern_fact_t *fact, int indent)
{
    if (fact->kind == TERN_FACT_RECORD || fact->kind == TERN_FACT_LIST) {
        const char *brackets = fact->kind == TERN_FACT_LIST ? "[]" : "{}";
        putchar(brackets[0]);
        for (const tern_fact_t *member = fact->first; member; member = member->next) {
            printf("\n%*s", indent + 2, "");
            if (member->key)
                printf("\"%s\": ", member->key);
            print_value(member, indent + 2);
            printf(member->next ? "," : "\n%*s", indent, "");
        }
        putchar(brackets[1]);
    } else if (fact->kind == TERN_FACT_FLAG) {
        fputs(fact->number ? "true" : "false", stdout);
    } else if (fact->text) {
        print_string(fact->text);
    } else if (fact->kind == TERN_FACT_TEXT || fact->number == UINT64_MAX) {
        fputs("null", stdout);
    } else {
        printf("%" PRIu64, fact->number);
    }
}

void tern_print_json(const tern_fact_t *report)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    print_value(report, 0);
    putchar('\n');
}
