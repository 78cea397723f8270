#include "cli/parameters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/text.h"

static const char *project_of(const char *name)
{
    return strcmp(name, "pml") == 0 || strcmp(name, "osc") == 0 ? "ompi_" : "opal_";
}

bool tern_names_parameter(const char *word, const char *name)
{
    size_t length = strlen(project_of(name));
    return strcmp(strncmp(word, project_of(name), length) == 0 ? word + length : word, name) == 0;
}

char *tern_parameter_in_environment(const char *name)
{
    char *long_name = tern_format("OMPI_MCA_%s%s", project_of(name), name);
    char *short_name = tern_format("OMPI_MCA_%s", name);
    const char *value = getenv(long_name) ? getenv(long_name) : getenv(short_name);
    free(long_name);
    free(short_name);
    return value ? strdup(value) : NULL;
}

/* A line is "NAME = VALUE", or has any number of "--mca NAME VALUE". Returns a part of it. */
static const char *value_in_line(char *line, const char *name)
{
    static const char blanks[] = " \t\r\n";
    line += strspn(line, blanks);
    char *rest = line;
    if (*line != '-') {
        const char *key = strtok(strsep(&rest, "="), blanks);
        if (!key || !rest || !tern_names_parameter(key, name))
            return NULL;
        for (char *end = rest + strlen(rest); end > rest && strchr(blanks, end[-1]);)
            *--end = '\0';
        return rest + strspn(rest, blanks);
    }
    const char *value = NULL;
    for (char *word = strtok(line, blanks); word; word = strtok(NULL, blanks)) {
        if (strcmp(word + strspn(word, "-"), "mca") != 0)
            continue;
        const char *key = strtok(NULL, blanks), *given = strtok(NULL, " \t\r\n\"'");
        if (key && tern_names_parameter(key, name))
            value = given;
    }
    return value;
}

static char *value_in_file(const char *path, const char *name)
{
    FILE *file = fopen(path, "re");
    char *line = NULL, *last = NULL;
    for (size_t size = 0; file && getline(&line, &size, file) > 0;) {
        const char *value = value_in_line(line, name);
        if (value) {
            free(last);
            last = strdup(value);
        }
    }
    if (file)
        fclose(file);
    free(line);
    return last;
}

char *tern_parameter_in_files(const char *files, const char *name)
{
    char *list = tern_format("%s", files ? files : ""), *rest = list, *value = NULL;
    while (rest && !value)
        value = value_in_file(strsep(&rest, ",:"), name);
    free(list);
    return value;
}

char *tern_parameter_in_user_files(const char *files, const char *name)
{
    if (!files)
        files = getenv("OMPI_MCA_mca_base_param_files");
    char *home = tern_format("%s/.openmpi/mca-params.conf", getenv("HOME") ? getenv("HOME") : "");
    char *value = files ? tern_parameter_in_files(files, name) : value_in_file(home, name);
    free(home);
    return value;
}
