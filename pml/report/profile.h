/* Where this rank's time goes, from the end of MPI_Init to the start of MPI_Finalize.
 *
 * A call that is timed reads the clock as it begins and ends, and now and then while it finds
 * nothing to do. Of several threads, the first into a call is followed until that call returns. */
#pragma once

#include "pml/report/awaited.h"
#include "pml/report/record.h"

/* The run begins at `origin`, by this rank's clock. */
void tern_profile_start(int64_t origin);

/* This is for the start of MPI_Finalize. */
void tern_profile_stop(void);

/* Returns the nanoseconds of the run so far, or zero if there is no profile. */
int64_t tern_profile_time(void);

/* The rank has waited in MPI_Finalize for the last one, which has come at `end`. */
void tern_profile_finish(int64_t end, int32_t last_rank);

/* Fills in the times, the sites, and the samples as tern_samples_export does. */
void tern_profile_describe(tern_rank_record_t *record, int64_t end, size_t most_samples);

void tern_profile_close(void);

/* A wait that knows no better is for this rank of the communicator, which may be null. It returns
 * false within another timed call. */
bool tern_profile_begin_call(const ompi_communicator_t *comm, int rank);
void tern_profile_end_call(void);

/* The message that the call has awaited from any source has come from this one. */
void tern_profile_note_source(const ompi_communicator_t *comm, int source);

/* The host has polled, and not on behalf of any of tern's calls. */
void tern_profile_note_poll(void);

TERN_INLINE void tern_timed_scope_end(const bool *is_timed)
{
    if (TERN_UNLIKELY(*is_timed))
        tern_profile_end_call();
}

/* This takes the place of TERN_CALL_SCOPE in a call that has no wrapper in api/timed_calls.c. */
#define TERN_TIMED_SCOPE(comm, rank)                                                               \
    TERN_CALL_SCOPE;                                                                               \
    __attribute__((cleanup(tern_timed_scope_end), unused)) const bool is_timed =                   \
        TERN_UNLIKELY(tern_settings.is_reporting) && tern_profile_begin_call(comm, rank)
