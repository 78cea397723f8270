/* What the programs fault_NAME share: tallies for the Python side, steering, and plain traffic. */
#pragma once

#include <stddef.h>
#include <unistd.h>

#include "test/support/harness.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

static inline void *allocate(size_t size)
{
    void *memory = calloc(size + 1, 1);
    EXPECT(memory, "%zu bytes", size);
    return memory;
}

/* Null if there is no such parameter. */
static inline MPI_T_cvar_handle chaos_parameter(const char *name)
{
    char full_name[64];
    snprintf(full_name, sizeof full_name, "btl_chaos_%s", name);
    int index, count;
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
    if (MPI_T_cvar_get_index(full_name, &index) == MPI_SUCCESS)
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    return handle;
}

static inline void steer(const char *name, int value)
{
    MPI_T_cvar_handle handle = chaos_parameter(name);
    EXPECT(handle && MPI_T_cvar_write(handle, &value) == MPI_SUCCESS, "%s", name);
    MPI_T_cvar_handle_free(&handle);
}

/* Polls, and sends nothing. */
static inline void poll_until(counter_t counter, unsigned long long least)
{
    for (int found; counter_read(counter) < least;)
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}

/* Files in the working folder let a rank wait with no MPI call. */
static inline void make_file(const char *name)
{
    FILE *file = fopen(name, "w");
    EXPECT(file && !fclose(file), "%s", name);
}

static inline void await_file(const char *name)
{
    for (int naps = 0; access(name, F_OK); naps++) {
        EXPECT(naps < 20000, "the file %s has not appeared", name);
        usleep(1000);
    }
}

static const char *const counter_names[] = {
    "pml_tern_medium_messages",   "pml_tern_copied_bytes",         "pml_tern_got_bytes",
    "pml_tern_put_bytes",         "pml_tern_out_of_order",         "pml_tern_retries",
    "pml_tern_parked_packets",    "pml_tern_stale_packets",        "btl_tern_shm_cma_bytes",
    "btl_tern_shm_rings_opened",  "pml_tern_rendezvous_messages",  "pml_tern_runt_messages",
    "pml_tern_notified_writes",   "pml_tern_coalesced_messages",   "pml_tern_map_overflows",
    "btl_tern_shm_packets",       "btl_tern_shm_streamed_packets", "btl_tern_ofi_packets",
    "btl_tern_ofi_notifications", "btl_tern_ofi_rail0_bytes",      "btl_tern_ofi_rail1_bytes",
    "btl_tern_shm_taken_packets", "btl_tern_tcp_packets"};
static counter_t counters[COUNT_OF(counter_names)];

/* The first case of each program. */
static inline void open_tallies(void)
{
    for (int i = 0, index; i < COUNT_OF(counters); i++)
        if (MPI_T_pvar_get_index(counter_names[i], MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS)
            counters[i] = counter_open(counter_names[i]);
}

static inline void print_sum(const char *name, unsigned long long own)
{
    unsigned long long sum;
    MPI_Reduce(&own, &sum, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("tally %s %llu\n", name, sum);
}

/* The last case of each program. */
static inline void print_tallies(void)
{
    /* All are read before the reductions add to them. */
    unsigned long long values[COUNT_OF(counters)];
    for (int i = 0; i < COUNT_OF(counters); i++)
        values[i] = counters[i].handle ? counter_read(counters[i]) : 0;
    for (int i = 0; i < COUNT_OF(counters); i++)
        if (counters[i].handle)
            print_sum(counter_names[i], values[i]);
    const char *const names[] = {"slowed_packets", "operations", "failures", "open_registrations"};
    for (int i = 0, value; i < COUNT_OF(names); i++) {
        MPI_T_cvar_handle handle = chaos_parameter(names[i]);
        if (handle && MPI_T_cvar_read(handle, &value) == MPI_SUCCESS)
            print_sum(names[i], value);
    }
}

/* Sends all the messages at once on one tag, so that only their order tells them apart. Ranks 0
 * and 1 take part. Unless `expected`, the receives are posted after the last has arrived. */
static inline void transfer(int sender, const int *sizes, int count, bool expected)
{
    char **buffers = allocate(count * sizeof *buffers);
    MPI_Request *requests = allocate(count * sizeof(MPI_Request));
    MPI_Status *statuses = allocate(count * sizeof *statuses);
    int peer = 1 - rank;
    if (rank == sender && expected)
        MPI_Recv(NULL, 0, MPI_BYTE, peer, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank != sender && !expected)
        MPI_Recv(NULL, 0, MPI_BYTE, peer, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) {
        buffers[i] = allocate(sizes[i]);
        if (rank == sender) {
            fill(buffers[i], sizes[i], i + sizes[i]);
            (i % 3 == 2 ? MPI_Issend : MPI_Isend)(buffers[i], sizes[i], MPI_BYTE, peer, 1,
                                                  MPI_COMM_WORLD, &requests[i]);
        } else {
            MPI_Irecv(buffers[i], sizes[i] + 1, MPI_BYTE, peer, 1, MPI_COMM_WORLD, &requests[i]);
        }
    }
    if ((rank == sender) != expected)
        MPI_Send(NULL, 0, MPI_BYTE, peer, 2, MPI_COMM_WORLD);
    MPI_Waitall(count, requests, statuses);
    for (int i = 0, size; i < count; free(buffers[i++])) {
        if (rank == sender)
            continue;
        MPI_Get_count(&statuses[i], MPI_BYTE, &size);
        EXPECT(size == sizes[i] && !buffers[i][size], "message %d has %d bytes", i, size);
        expect_filled(buffers[i], size, i + size);
    }
    free(buffers);
    free(requests);
    free(statuses);
}
