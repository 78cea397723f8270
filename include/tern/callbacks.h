/* The PML's packet handlers, as a BTL sees them. */
#pragma once

#include "tern/contract.h"
#include "tern/receive.h"

enum { TERN_CALLBACKS_MAJOR = 1, TERN_CALLBACKS_MINOR = 4 };

/* BTL tags, from the start of the range that Open MPI keeps for the PML. */
enum {
    TERN_TAG_FIRST = 0x40,
    TERN_TAG_MATCH = TERN_TAG_FIRST,
    TERN_TAG_RENDEZVOUS,
    TERN_TAG_GET_REQUEST,
    TERN_TAG_ACK,
    TERN_TAG_FRAGMENT,
    TERN_TAG_PUT,
    TERN_TAG_FIN,
    TERN_TAG_BATCH,
    TERN_TAG_CREDIT_REQUEST,
    TERN_TAG_CREDIT_GRANT,
    TERN_TAG_CANCEL,
    TERN_TAG_CANCELLED,
    TERN_TAG_STALL_QUERY,
    TERN_TAG_BUFFER_REQUEST,
    TERN_TAG_BUFFER_GRANT,
    TERN_TAG_TIMING,
    TERN_TAG_END
};

/* A handler calls neither a BTL nor the application, so a BTL may run it while it holds its own
 * locks, and from within a send. */
typedef struct tern_callback_table {
    tern_contract_t contract;
    void *callback_data;
    union {
        struct {
            tern_handler_t match, rendezvous, get_request, ack, fragment, put, fin, batch;
            tern_handler_t credit_request, credit_grant, cancel, cancelled, stall_query;
            tern_handler_t buffer_request, buffer_grant, timing;
        };
        tern_handler_t by_tag[TERN_TAG_END - TERN_TAG_FIRST];
    };
} tern_callback_table_t;

#define TERN_CALLBACKS_CONTRACT                                                                    \
    {                                                                                              \
        TERN_CALLBACKS_MAJOR, TERN_CALLBACKS_MINOR, sizeof(tern_callback_table_t)                  \
    }

static inline bool tern_callbacks_adopt(tern_callback_table_t *table,
                                        const tern_contract_t *offered, tern_refusal_t *refusal)
{
    return tern_contract_adopt(table, (tern_contract_t)TERN_CALLBACKS_CONTRACT, offered, refusal);
}

/* Returns null if the table has no handler for this tag. */
static inline tern_handler_t tern_callbacks_find(const tern_callback_table_t *table, uint8_t tag)
{
    return tag >= TERN_TAG_FIRST && tag < TERN_TAG_END ? table->by_tag[tag - TERN_TAG_FIRST] : NULL;
}
