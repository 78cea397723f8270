/* Measures a pair's latency and bandwidth. The bytes are compared while the clock is stopped. */
#include <stdlib.h>
#include <string.h>

#include "cli/check/checks.h"

/* The tags say whether more is to come, so that a wrong byte cannot put the ranks out of step. */
enum { MORE, LAST };

enum { PING_SIZE = 8, LEAST_PINGS = 21, MOST_PINGS = 1000 };
enum { MESSAGES_AT_ONCE = 4, MESSAGE_SIZE = TERN_MOST_DATA / MESSAGES_AT_ONCE, LEAST_BURSTS = 4 };

/* A measurement takes its usual seconds, or more to get its least samples, or the most. */
static const double usual_seconds = 0.04, most_seconds = 0.5;

static bool is_enough(int samples, int least, double start)
{
    double seconds = MPI_Wtime() - start;
    return seconds > (samples < least ? most_seconds : usual_seconds);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Both of these return the number of round trips. */
static int ping(tern_pair_t *pair, tern_span_t span)
{
    double times[MOST_PINGS], start = MPI_Wtime();
    int count = 0;
    for (int tag = MORE; tag == MORE; count++) {
        int at = span.offset + count * PING_SIZE;
        if (count + 1 == MOST_PINGS || is_enough(count + 1, LEAST_PINGS, start))
            tag = LAST;
        double sent = MPI_Wtime();
        MPI_Send(pair->source + at, PING_SIZE, MPI_BYTE, pair->other, tag, pair->comm);
        MPI_Recv(pair->landing + at, PING_SIZE, MPI_BYTE, pair->other, tag, pair->comm,
                 MPI_STATUS_IGNORE);
        times[count] = MPI_Wtime() - sent;
    }
    qsort(times, count, sizeof *times, by_value);
    pair->findings.latency = times[count / 2] / 2;
    return count;
}

static int pong(tern_pair_t *pair, tern_span_t span)
{
    int count = 0;
    for (MPI_Status status = {.MPI_TAG = MORE}; status.MPI_TAG == MORE; count++) {
        int at = span.offset + count * PING_SIZE;
        MPI_Recv(pair->landing + at, PING_SIZE, MPI_BYTE, pair->other, MPI_ANY_TAG, pair->comm,
                 &status);
        MPI_Send(pair->source + at, PING_SIZE, MPI_BYTE, pair->other, status.MPI_TAG, pair->comm);
    }
    return count;
}

static void measure_latency(tern_pair_t *pair)
{
    tern_span_t span = tern_span_first(MOST_PINGS * PING_SIZE);
    tern_pair_prepare(pair, span);
    tern_pair_meet(pair);
    int used = (pair->side ? pong : ping)(pair, span) * PING_SIZE;
    memcpy(pair->landing + span.offset + used, pair->expected + span.offset + used,
           span.size - used);
    tern_pair_verify(pair, span);
}

/* Returns the seconds until the receiver has all of the bytes. */
static double move_burst(tern_pair_t *pair, bool is_sender)
{
    tern_span_t span = tern_span_first(TERN_MOST_DATA);
    MPI_Request requests[MESSAGES_AT_ONCE];
    tern_pair_prepare(pair, span);
    for (int i = 0; !is_sender && i < MESSAGES_AT_ONCE; i++)
        MPI_Irecv(pair->landing + span.offset + i * MESSAGE_SIZE, MESSAGE_SIZE, MPI_BYTE,
                  pair->other, MORE, pair->comm, &requests[i]);
    tern_pair_meet(pair);
    double start = MPI_Wtime();
    for (int i = 0; is_sender && i < MESSAGES_AT_ONCE; i++)
        MPI_Isend(pair->source + span.offset + i * MESSAGE_SIZE, MESSAGE_SIZE, MPI_BYTE,
                  pair->other, MORE, pair->comm, &requests[i]);
    MPI_Waitall(MESSAGES_AT_ONCE, requests, MPI_STATUSES_IGNORE);
    tern_pair_meet(pair);
    double seconds = MPI_Wtime() - start;
    if (!is_sender)
        tern_pair_verify(pair, span);
    return seconds;
}

/* The best burst counts, since the first registers memory and any may be interrupted. */
static void send_bursts(tern_pair_t *pair)
{
    double start = MPI_Wtime();
    for (int tag = MORE, count = 1; tag == MORE; count++) {
        double bandwidth = TERN_MOST_DATA / move_burst(pair, true);
        if (bandwidth > pair->findings.bandwidth)
            pair->findings.bandwidth = bandwidth;
        tag = is_enough(count, LEAST_BURSTS, start) ? LAST : MORE;
        MPI_Send(NULL, 0, MPI_BYTE, pair->other, tag, pair->comm);
    }
}

static void receive_bursts(tern_pair_t *pair)
{
    for (MPI_Status status = {.MPI_TAG = MORE}; status.MPI_TAG == MORE;) {
        move_burst(pair, false);
        MPI_Recv(NULL, 0, MPI_BYTE, pair->other, MPI_ANY_TAG, pair->comm, &status);
    }
}

void tern_check_speed(tern_pair_t *pair)
{
    tern_pair_begin(pair, TERN_CHECK_LATENCY);
    measure_latency(pair);
    tern_pair_meet(pair);
    tern_pair_begin(pair, TERN_CHECK_BANDWIDTH);
    for (int sender = 0; sender < 2; sender++)
        (pair->side == sender ? send_bursts : receive_bursts)(pair);
    tern_pair_meet(pair);
}
