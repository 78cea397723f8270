/* Reads the settings from the environment. */
#include "test/cards/card.h"

settings_t settings;
profile_t profile;
static unsigned random_state;
static size_t unread; /* variables, so that a misspelt one cannot make a test pass */

static const char *text_of(const char *variable, const char *preset)
{
    const char *text = getenv(variable);
    unread -= text != NULL;
    return text ? text : preset;
}

static size_t number_of(const char *variable, size_t preset)
{
    const char *text = text_of(variable, NULL);
    if (!text)
        return preset;
    char *end;
    size_t number = strtoull(text, &end, 0);
    if (end == text || *end)
        give_up("%s is not a number", variable);
    return number;
}

#define READ_NUMBER(name, preset) settings.name = number_of("CARD_" #name, preset);
#define READ_TEXT(name, preset) settings.name = text_of("CARD_" #name, preset);
#define READ_LIMIT(name) profile.name = number_of("CARD_" #name, profile.name);

void settings_read(void)
{
    for (char **variable = environ; *variable; variable++)
        unread += !strncmp(*variable, "CARD_", strlen("CARD_"));
    NUMBERS(READ_NUMBER)
    TEXTS(READ_TEXT)
    profile = *profile_named(settings.profile);
    LIMITS(READ_LIMIT)
    if (unread)
        give_up("a variable that begins with CARD_ names no setting");
    if (settings.cards > CARD_LIMIT || profile.max_sge > SGE_LIMIT ||
        profile.max_inline > INLINE_LIMIT || profile.mtu > MTU_LIMIT || profile.mtu < 256)
        give_up("cards, max_sge, max_inline or mtu is out of range");
    const char *rank = getenv("PMIX_RANK");
    random_state = settings.seed * 1000003 + (rank ? strtoul(rank, NULL, 10) : 0) * 7919;
}

void list_read(const char *text, uint16_t *values, size_t limit)
{
    memset(values, 0, limit * sizeof *values);
    for (size_t i = 0; *text; i++) {
        char *end;
        size_t value = strtoul(text, &end, 0);
        if (end == text || i == limit)
            give_up("a list is too long or has no number at \"%s\"", text);
        values[i] = value;
        text = end + (*end == ',');
    }
}

bool by_chance(size_t percent)
{
    return percent && (size_t)rand_r(&random_state) % 100 < percent;
}
