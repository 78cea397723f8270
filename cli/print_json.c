/* Prints tern-info's findings as JSON. */
#include "cli/print.h"
#include "util/json.h"

// NOLINTNEXTLINE(misc-no-recursion): a tree
static void print_value(tern_json_t *json, const tern_info_t *item)
{
    if (item->kind == TERN_INFO_RECORD || item->kind == TERN_INFO_LIST) {
        const char *brackets = item->kind == TERN_INFO_LIST ? "[]" : "{}";
        tern_json_open(json, item->key, brackets[0]);
        for (const tern_info_t *member = item->first; member; member = member->next)
            print_value(json, member);
        tern_json_close(json, brackets[1]);
    } else if (item->kind == TERN_INFO_FLAG) {
        tern_json_flag(json, item->key, item->number);
    } else if (item->text || item->kind == TERN_INFO_TEXT || item->number == UINT64_MAX) {
        tern_json_text(json, item->key, item->text);
    } else {
        tern_json_number(json, item->key, item->number);
    }
}

void tern_print_json(const tern_info_t *report)
{
    print_value(&(tern_json_t){.stream = stdout}, report);
}
