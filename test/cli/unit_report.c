/* What tern-check prints of a job that is too large for a test to run. */
#include "cli/check/names.h"
#include "cli/check/report.h"
#include "cli/check/route.h"
#include "cli/text.h"
#include "test/support/unit.h"

enum { NODES = 1000, PARTNERS = 64, NARROW = 417, FAR = 5 };

const char tern_program_name[] = "unit_report";

/* These three stand in for what needs a running job. */
char *tern_node_of(int rank)
{
    return tern_format("n%d", rank);
}

char *tern_node_and_rank(int rank)
{
    return tern_node_of(rank);
}

const char *tern_protocol_name(int protocol)
{
    return protocol ? "other" : "eager";
}

typedef void (*spoil_t)(tern_findings_t *findings, int round, int rank);

/* Returns all that rank 0 prints, to be freed. */
static char *report_of(spoil_t spoil, bool shows_all)
{
    static tern_findings_t findings[NODES];
    char *text;
    size_t size;
    FILE *own_output = stdout;
    stdout = open_memstream(&text, &size);
    tern_survey_t survey;
    tern_survey_construct(&survey, tern_pairing_plan(NODES, PARTNERS));
    tern_report_plan(&survey);
    for (int round = 0; round < PARTNERS; round++) {
        for (int rank = 0; rank < NODES; rank++) {
            findings[rank] = (tern_findings_t){
                .route = {"verbs", 2}, .protocols = 1, .latency = 1e-6, .bandwidth = 2e10};
            spoil(&findings[rank], round, rank);
        }
        tern_survey_add_round(&survey, findings, shows_all);
    }
    tern_report_results(&survey, shows_all, 20);
    tern_survey_destruct(&survey);
    fclose(stdout);
    stdout = own_output;
    return text;
}

static int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (const char *end = text + strlen(text);
         (text = memmem(text, end - text, part, strlen(part))); text++)
        count++;
    return count;
}

static void spoil_nothing(tern_findings_t *findings, int round, int rank)
{
    (void)findings, (void)round, (void)rank;
}

TEST(sound_fabric_has_no_table)
{
    TERN_SCOPED char *text = report_of(spoil_nothing, false);
    assert_string_equal(
        text, "Checking 1000 nodes: 64 partners for each, which makes 32000 of the 499500 pairs.\n"
              "32000 pairs are not listed, of which 0 are marked. --all lists them.\n"
              "\n32000 pairs between nodes. The norm is verbs with 2 rails.\n"
              "  latency in us:      best 1.00, median 1.00, worst 1.00\n"
              "  bandwidth in MB/s:  best 20000, median 20000, worst 20000\n"
              "\nProtocols that ran: eager.\n"
              "Passed: every byte was right in 32000 pairs, in 20.0 s. Outliers: 0.\n");
}

static void spoil_speeds(tern_findings_t *findings, int round, int rank)
{
    if (rank == NARROW)
        findings->bandwidth /= 2;
    if (rank == FAR && round == 0)
        findings->latency *= 10;
}

TEST(worst_pairs_come_first_and_the_rest_are_counted)
{
    TERN_SCOPED char *text = report_of(spoil_speeds, false);
    assert_int_equal(occurrences(text, " <- "), 20);
    assert_non_null(strstr(text, "MB/s\nn5    n994  verbs          2       10.00        20000"));
    assert_non_null(strstr(text, "\n31980 pairs are not listed, of which 45 are marked."));
    assert_non_null(strstr(text, "eager.\nLook at n417: 64 of its 64 pairs are marked.\nPassed"));
}

static void spoil_everything(tern_findings_t *findings, int round, int rank)
{
    (void)round, (void)rank;
    findings->faults[TERN_CHECK_MEDIUM] = (tern_fault_t){7, 9000, 1, 2};
}

TEST(wrong_bytes_everywhere_fill_two_screens_unless_all_are_wanted)
{
    TERN_SCOPED char *text = report_of(spoil_everything, false);
    assert_in_range(occurrences(text, "\n"), 70, 90);
    assert_non_null(strstr(text, "\nThere are more wrong bytes, which --all shows.\n"));
    assert_non_null(strstr(text, "990 more.\nFAILED: wrong bytes in 32000 of 32000 pairs.\n"));
    TERN_SCOPED char *all = report_of(spoil_everything, true);
    assert_int_equal(occurrences(all, "offset 7 of 9000 bytes is 0x01, not 0x02\n"), 64000);
    assert_int_equal(occurrences(all, " <- WRONG BYTES\n"), 32000);
}

RUN_CASES(CASE(sound_fabric_has_no_table), CASE(worst_pairs_come_first_and_the_rest_are_counted),
          CASE(wrong_bytes_everywhere_fill_two_screens_unless_all_are_wanted))
