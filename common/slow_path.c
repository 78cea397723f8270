#include "common/slow_path.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/election.h"
#include "common/help.h"
#include "host/host.h"
#include "util/parse.h"

/* From the host's registry, because a BTL shares no memory with the PML. */
static tern_slow_path_t policy(void)
{
    size_t word = TERN_SLOW_PATH_WARN;
    const char *const *text = NULL;
    int index = mca_base_var_find("ompi", "pml", "tern", "slow_path");
    if (index >= 0 && mca_base_var_get_value(index, &text, NULL, NULL) == OPAL_SUCCESS && text &&
        *text)
        tern_parse_word(*text, TERN_SLOW_PATH_WORDS, &word);
    return word;
}

static bool is_speaker(const char *subject, bool seconding)
{
    if (!tern_is_first_on_node(opal_process_info.job_session_dir, subject))
        return false;
    tern_election_t result = tern_elect_in_job(subject, tern_host_rank(tern_host_self()));
    return result == TERN_ELECTION_IMPOSSIBLE ? !seconding : result == TERN_ELECTION_WON;
}

void tern_slow_path(const char *subject, bool seconding, const char *format, ...)
{
    if (policy() == TERN_SLOW_PATH_IGNORE)
        return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    bool speaks = is_speaker(subject, seconding);
    if (policy() == TERN_SLOW_PATH_ERROR) {
        if (!speaks)
            tern_wait_for_abort();
        tern_fatal("slow-path-refused", line);
    }
    /* fprintf would write it in pieces, between which other ranks' output gets. */
    if (speaks)
        dprintf(STDERR_FILENO, "tern: %s\n", line);
}
