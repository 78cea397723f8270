/* Checks a list of transports, and translates it to the names of BTLs. */
#include "cli/transports.h"

#include <ctype.h>
#include <unistd.h>

#include "cli/text.h"

const char *const tern_transport_names[] = {"self", "shm", "ofi", "verbs", "tcp", NULL};

/* Open MPI's own name for this BTL is taken by tern's. */
static const char stock_tcp[] = "ompi_tcp";

static bool is_listed(const char *list, const char *name)
{
    TERN_SCOPED char *padded = tern_format(",%s,", list), *item = tern_format(",%s,", name);
    return strstr(padded, item);
}

static void append(char **list, const char *name)
{
    if (is_listed(*list, name))
        return;
    char *longer = tern_format("%s%s%s", *list, **list ? "," : "", name);
    free(*list);
    *list = longer;
}

static bool is_own(const char *name)
{
    for (const char *const *own = tern_transport_names; *own; own++)
        if (strcmp(name, *own) == 0)
            return true;
    return false;
}

static bool is_installed(const char *name, const char *components)
{
    TERN_SCOPED char *file = tern_format("%s/mca_btl_tern_%s.so", components, name);
    return access(file, R_OK) == 0;
}

static char *installed_names(const char *components)
{
    char *names = tern_format("%s", "");
    for (const char *const *own = tern_transport_names; *own; own++)
        if (is_installed(*own, components))
            append(&names, *own);
    return names;
}

/* Asks ompi_info, which takes a moment. */
static char *stock_names(void)
{
    char *names = tern_format("%s", "");
    // NOLINTNEXTLINE(cert-env33-c): the command has no text of the user's
    FILE *listing = popen("OMPI_MCA_btl= '" TERN_OMPI_INFO "' --parsable 2>/dev/null", "r");
    if (!listing)
        return names;
    char line[256], name[64];
    while (fgets(line, sizeof line, listing)) {
        if (sscanf(line, "mca:btl:%63[^:]", name) != 1 || strncmp(name, "tern_", 5) == 0)
            continue;
        if (strcmp(name, "tcp") == 0)
            append(&names, stock_tcp);
        else if (!is_own(name))
            append(&names, name);
    }
    pclose(listing);
    return names;
}

static void append_transport(char **list, const char *name, const char *components)
{
    if (strncmp(name, "tern_", 5) == 0 && is_own(name + 5))
        name += 5;
    if (is_own(name)) {
        if (!is_installed(name, components))
            tern_refuse("this build of tern has no transport \"%s\". Choose from %s and Open MPI's "
                        "own, such as ompi_tcp.",
                        name, installed_names(components));
        TERN_SCOPED char *full = tern_format("tern_%s", name);
        append(list, full);
        return;
    }
    if (strcmp(name, stock_tcp) == 0) {
        append(list, "tcp");
        return;
    }
    TERN_SCOPED char *stock = stock_names();
    if (!is_listed(stock, name))
        tern_refuse("there is no transport \"%s\". Give --transports a list from tern's (%s) and "
                    "Open MPI's (%s).",
                    name, installed_names(components), stock);
    append(list, name);
}

char *tern_btl_list(const char *transports, const char *components)
{
    static const char separators[] = ", \t\r\n";
    TERN_SCOPED char *names =
        transports ? tern_format("%s", transports) : installed_names(components);
    if (!names[strspn(names, separators)])
        tern_refuse("--transports is empty. Give it a list, as in --transports self,shm");
    for (char *at = names; *at; at++)
        *at = (char)tolower((unsigned char)*at);

    /* Every rank sends to itself, if only within collectives. */
    char *list = tern_format("tern_self"), *rest;
    for (char *name = strtok_r(names, separators, &rest); name;
         name = strtok_r(NULL, separators, &rest))
        append_transport(&list, name, components);
    return list;
}
