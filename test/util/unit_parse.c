/* Settings as people type them. */
#include "test/support/unit.h"
#include "util/parse.h"

TEST(sizes_are_read)
{
    static const struct {
        const char *text;
        size_t size;
    } sizes[] = {{"0", 0},           {"4096", 4096},       {"010", 10},
                 {"0x1000", 4096},   {"0X1b", 27},         {"12 bytes", 12},
                 {"64k", 65536},     {" 64 KiB\n", 65536}, {"0.5kb", 512},
                 {"1.5MB", 3 << 19}, {"5G", 5 * TERN_GIB}, {"18446744073709551615", SIZE_MAX}};
    for (size_t i = 0; i < TERN_COUNT_OF(sizes); i++) {
        size_t size = 1;
        if (!tern_parse_size(sizes[i].text, &size) || size != sizes[i].size)
            fail_msg("\"%s\" gave %zu", sizes[i].text, size);
    }
}

TEST(what_is_no_size_is_refused)
{
    static const char *const texts[] = {"",
                                        " ",
                                        "k",
                                        "-1",
                                        "+1",
                                        "0x",
                                        "1e3",
                                        "4,096",
                                        "4.000",
                                        "1.5",
                                        "0.3k",
                                        "1 2",
                                        "1kk",
                                        "1.2.3k",
                                        "0x1.8k",
                                        "12 parsecs",
                                        "18446744073709551616",
                                        "17179869184g",
                                        "0.00000000000000000000001k"};
    for (size_t i = 0; i < TERN_COUNT_OF(texts); i++) {
        size_t size = 7;
        if (tern_parse_size(texts[i], &size) || size != 7)
            fail_msg("\"%s\" gave %zu", texts[i], size);
    }
}

TEST(times_are_read_or_refused)
{
    static const struct {
        const char *text;
        size_t milliseconds;
    } times[] = {{"0", 0},      {"10", 10000},    {" 2.5 S", 2500},     {"500ms", 500},
                 {"0.0001", 1}, {"5min", 300000}, {"1000h", 3600000000}};
    size_t found = 7;
    for (size_t i = 0; i < TERN_COUNT_OF(times); i++)
        if (!tern_parse_time(times[i].text, &found) || found != times[i].milliseconds)
            fail_msg("\"%s\" gave %zu", times[i].text, found);
    static const char *const others[] = {"", ".", "s", "-1", "1.2.3", "1,5", "5 days", "1001h"};
    for (size_t i = 0; i < TERN_COUNT_OF(others); i++)
        if (tern_parse_time(others[i], &found))
            fail_msg("\"%s\" gave %zu", others[i], found);
}

TEST(switches_are_read)
{
    static const char *const pairs[][2] = {
        {"0", "1"}, {"False", "TRUE"}, {" no", "yes "}, {"off", "on"}, {"disabled", "enabled"}};
    size_t on = 7;
    for (size_t i = 0; i < 2 * TERN_COUNT_OF(pairs); i++) {
        assert_true(tern_parse_switch(pairs[i / 2][i % 2], &on));
        assert_int_equal(on, i % 2);
    }
    assert_false(tern_parse_switch("", &on));
    assert_false(tern_parse_switch("10", &on));
    assert_false(tern_parse_switch("none", &on));
}

TEST(only_whole_words_match)
{
    static const char *const words[] = {"get", "getter", NULL};
    size_t position = 7;
    assert_true(tern_parse_word("\tGETTER ", words, &position));
    assert_int_equal(position, 1);
    assert_false(tern_parse_word("ge", words, &position));
    assert_false(tern_parse_word("get ter", words, &position));
}

TEST(spaces_are_trimmed)
{
    assert_string_equal(tern_parse_trim((char[]){" \ta b.html \r\n"}), "a b.html");
    assert_string_equal(tern_parse_trim((char[]){"\r"}), "");
    assert_string_equal(tern_parse_trim((char[]){""}), "");
}

RUN_CASES(CASE(sizes_are_read), CASE(what_is_no_size_is_refused), CASE(times_are_read_or_refused),
          CASE(switches_are_read), CASE(only_whole_words_match), CASE(spaces_are_trimmed))
