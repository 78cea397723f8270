/* Adds tern's variables to srun's list of what to export. "ALL" would be shorter, but would give
 * the ranks what the user has chosen to keep from them. */
#include "cli/srun.h"

#include <strings.h>

#include "cli/text.h"

/* Takes the next entry off a list, as strsep does. A comma in quotes is a part of its value. */
static char *take_entry(char **rest)
{
    char *entry = *rest, *end = entry;
    for (char quote = '\0'; *end && (quote || *end != ','); end++)
        if (quote ? *end == quote : *end == '"' || *end == '\'')
            quote = quote ? '\0' : *end;
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return entry;
}

/* The list has a comma before and after each entry. */
static void add_entry(char **list, const char *entry)
{
    TERN_SCOPED char *item = tern_format(",%s,", entry);
    if (!*entry || strstr(*list, item))
        return;
    char *longer = tern_format("%s%s,", *list, entry);
    free(*list);
    *list = longer;
}

/* srun passes over a name that is not set. Without HOME, no rank of Open MPI 5.0 starts. */
static void add_own_entries(char **list, const char *variables)
{
    add_entry(list, "HOME");
    TERN_SCOPED char *names = tern_format("%s", variables);
    for (char *rest = names; rest;)
        add_entry(list, strsep(&rest, " "));
    for (const char *const *name = tern_parameter_names; *name; name++) {
        TERN_SCOPED char *variable = tern_format("OMPI_MCA_%s", *name);
        add_entry(list, variable);
    }
}

static char *list_with(const char *before, const char *variables)
{
    TERN_SCOPED char *entries = tern_format("%s", before), *list = tern_format(",");
    bool has_all = false;
    for (char *rest = entries; rest;) {
        const char *entry = take_entry(&rest);
        /* srun would read no further. */
        if (strcasecmp(entry, "NONE") == 0 || strcasecmp(entry, "NIL") == 0)
            break;
        has_all |= strcasecmp(entry, "ALL") == 0;
        /* A value on the list would bring back a variable that has just been unset. */
        TERN_SCOPED char *name = tern_format("%.*s", (int)strcspn(entry, "="), entry);
        if (!strchr(entry, '=') || !tern_is_among(variables, name))
            add_entry(&list, entry);
    }
    if (!has_all)
        add_own_entries(&list, variables);
    return tern_format("%.*s", (int)strlen(list) - 2, list + 1);
}

void tern_pass_through_srun(const char *variables, tern_setter_t set)
{
    static const char *const lists[] = {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        const char *before = getenv(lists[i]);
        TERN_SCOPED char *after = before ? list_with(before, variables) : NULL;
        if (after && strcmp(after, before) != 0)
            set(lists[i], after);
    }
}
