/* Keeps the settings of MCA parameters, and finds the one that counts. */
#include "cli/parameters.h"

#include "cli/text.h"
#include "util/parse.h"

static const char variable_prefix[] = "OMPI_MCA_";

static const char *without(const char *prefix, const char *text)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

void tern_note_setting(tern_setting_t **settings, const char *name, const char *value,
                       const char *origin, tern_strength_t strength)
{
    tern_setting_t *setting = tern_allocate(sizeof *setting);
    TERN_SCOPED char *copy = tern_format("%s", value);
    /* mpirun 5.0 takes the name of the variable for that of the parameter. */
    *setting = (tern_setting_t){.next = *settings,
                                .name = tern_format("%s", without(variable_prefix, name)),
                                .value = tern_format("%s", tern_parse_trim(copy)),
                                .origin = tern_format("%s", origin),
                                .strength = strength};
    setting->was_padded = strcmp(setting->value, value) != 0;
    *settings = setting;
}

void tern_note_variable(tern_setting_t **settings, const char *assignment, const char *origin,
                        tern_strength_t strength)
{
    const char *equals = strchr(assignment, '=');
    if (!equals || without(variable_prefix, assignment) == assignment)
        return;
    TERN_SCOPED char *name = tern_format("%.*s", (int)(equals - assignment), assignment);
    tern_note_setting(settings, name, equals + 1, origin, strength);
}

const char *tern_project_of(const char *name)
{
    return tern_is_among(" pml osc ", name) ? "ompi_" : "opal_";
}

bool tern_has_long_name(const tern_setting_t *setting)
{
    return without("ompi_", without("opal_", setting->name)) != setting->name;
}

static bool sets(const tern_setting_t *setting, const char *name)
{
    const char *given = without(tern_project_of(name), setting->name);
    /* Two have a deprecated name as well, which lacks the "base". */
    if (tern_is_among(" mca_component_path mca_param_files ", given))
        return strcmp(without("mca_", given), without("mca_base_", name)) == 0;
    return strcmp(given, name) == 0;
}

const tern_setting_t *tern_next_setting(const tern_setting_t *settings, const char *name)
{
    while (settings && !sets(settings, name))
        settings = settings->next;
    return settings;
}

static bool outranks(const tern_setting_t *one, const tern_setting_t *other)
{
    if (one->strength != other->strength)
        return one->strength > other->strength;
    return tern_has_long_name(one) && !tern_has_long_name(other);
}

const tern_setting_t *tern_setting_of(const tern_setting_t *settings, const char *name)
{
    const tern_setting_t *strongest = tern_next_setting(settings, name);
    for (const tern_setting_t *each = strongest; each; each = tern_next_setting(each->next, name))
        if (outranks(each, strongest))
            strongest = each;
    return strongest;
}
