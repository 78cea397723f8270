/* Lists the PML's parameters, with their defaults and limits. */
#include "pml/core/settings.h"

tern_settings_t tern_settings;
tern_counters_t tern_counters;

tern_param_t tern_pml_params[] = {
    {"protocol", "auto", 5, TERN_PARAM_WORD, &tern_settings.protocol,
     "How messages above the eager limit travel: auto (by size and by measured times), medium "
     "(several packets, no "
     "handshake), copy, get, put, split (each side moves half), runt (a get whose first part is "
     "sent eagerly) or alternate (copy, get and split in turn, for tests). Where get or put is "
     "impossible, a message is copied",
     .words = (const char *const[]){"auto", "medium", "copy", "get", "put", "split", "runt",
                                    "alternate", NULL}},
    {"eager_limit", "auto", 4, TERN_PARAM_SIZE, &tern_settings.eager_limit,
     "Most bytes in a message of one packet, as far as the transport's packets allow",
     .most = TERN_MEDIUM_MOST},
    {"medium_limit", "auto", 4, TERN_PARAM_SIZE, &tern_settings.medium_limit,
     "Most bytes in a message that is sent without waiting for its receive",
     .most = TERN_MEDIUM_MOST},
    {"fragment_size", "auto", 5, TERN_PARAM_SIZE, &tern_settings.fragment_size,
     "Bytes in each packet of a longer message, as far as the transport's packets allow",
     .least = 64, .most = TERN_GIB},
    {"zero_copy_from", "auto", 4, TERN_PARAM_SIZE, &tern_settings.zero_copy_from,
     "Least bytes in a message that moves by get or put, if it is above the medium limit",
     .most = SIZE_MAX / 2},
    {"runt_size", "auto", 5, TERN_PARAM_SIZE, &tern_settings.runt_size,
     "Bytes of a message that are sent eagerly while the receiver reads the rest",
     .most = TERN_MEDIUM_MOST},
    {"runt_budget", "256k", 5, TERN_PARAM_SIZE, &tern_settings.runt_budget,
     "Most such bytes that are under way to one peer", .most = TERN_MEDIUM_MOST},
    {"coalesce_limit", "auto", 4, TERN_PARAM_SIZE, &tern_settings.coalesce_limit,
     "Messages below this size may share a packet when they are sent in a burst with MPI_Isend; 0 "
     "switches that off (auto: on networks only)",
     .most = TERN_MEDIUM_MOST},
    {"map_entries", "1024", 6, TERN_PARAM_SIZE, &tern_settings.map_entries,
     "Size of the pool of entries for messages of which eager packets are missing. When it is "
     "empty, an entry is allocated and freed with its message",
     .most = TERN_MIB},
    {"unexpected_budget", "8m", 4, TERN_PARAM_SIZE, &tern_settings.unexpected_budget,
     "Bytes that a rank keeps of messages which have no receive yet, before it slows their "
     "senders. It grows while the rank waits in vain. 0 slows nobody",
     .most = 8 * TERN_GIB},
    {"staging_chunk_size", "256k", 5, TERN_PARAM_SIZE, &tern_settings.staging_chunk_size,
     "Bytes in each chunk of pinned memory through which a device buffer is sent or received",
     .least = 256, .most = 64 * TERN_MIB},
    {"staging_chunks", "32", 5, TERN_PARAM_SIZE, &tern_settings.staging_chunks,
     "Number of such chunks for sends, and again for receives", .least = 1, .most = 1024},
    {"memtype_cache", "on", 5, TERN_PARAM_SWITCH, &tern_settings.memtype_cache,
     .help = "Whether a buffer is remembered to be in host memory until it is unmapped. Without "
             "that, the accelerator is asked in every call"},
    {"progress_thread", "on", 3, TERN_PARAM_SWITCH, &tern_settings.progress_thread,
     .help = "Whether a thread moves messages while the application is outside MPI"},
    {"stall", "0", 1, TERN_PARAM_TIME, &tern_settings.stall,
     .help = "Seconds without progress after which a rank says what it waits for. 0 is never"},
    {"stall_abort", "off", 1, TERN_PARAM_SWITCH, &tern_settings.stall_abort,
     .help = "Whether a job that hangs is ended after its report, with status 117"},
    {"report", "", 1, TERN_PARAM_TEXT, &tern_settings.report,
     .help = "File to which rank 0 writes where the job's time went, in MPI_Finalize: as JSON for "
             ".json, as a short text for .txt, and otherwise as a page"},
    {"more_reports", "", 2, TERN_PARAM_TEXT, &tern_settings.more_reports,
     .help = "Further such files, with commas between them. A comma in a name is written twice"},
    {"unexpected_limit", "128", 5, TERN_PARAM_SIZE, &tern_settings.unexpected_limit,
     "Most bytes of an unexpected message that lie inline in its record", .most = 16 * TERN_KIB},
    {"slow_path", "warn", 1, TERN_PARAM_WORD, &tern_settings.slow_path,
     "What a job does when it cannot use a transport that it would prefer, or cross-memory attach: "
     "warn (print one line), error (stop) or ignore",
     .words = (const char *const[]){"warn", "error", "ignore", NULL}},
    {"verbose", "0", 2, TERN_PARAM_SIZE, &tern_settings.verbose,
     "From 1 on, a job prints the transport of each pair of nodes as it starts", .most = 100},
    {0},
};
