/* The work of some of p2p.c's rows with no MPI: two processes, a ring of equal slots each way, and
 * no header or request. Prints rounds as p2p.c does under P2P_DISTANCE. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define INLINE static inline __attribute__((always_inline))
enum { ROUNDS = 9, LINE = 64, PIECE = 8192, SLOTS = 256, BLOCK = 32, LONGEST = 32 << 20 };

static struct shared {
    _Alignas(2 * LINE) atomic_long turn;
    struct {
        _Alignas(2 * LINE) atomic_long consumed;
        _Alignas(2 * LINE) char slots[SLOTS * (PIECE + LINE)];
    } to[2];
} * shared;

static int side;
static pid_t other;
static long sent, received, room_until;
static uint64_t *out, *in; /* at the same addresses on both sides */

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Returns how long the line took to cross. With two crossings it is a barrier. */
static double cross(long crossings)
{
    static long crossed;
    double start = now_ns();
    for (long end = crossed + crossings; crossed < end; crossed += 2) {
        while (atomic_load_explicit(&shared->turn, memory_order_acquire) != crossed + side)
            continue;
        atomic_store_explicit(&shared->turn, crossed + side + 1, memory_order_release);
    }
    return (now_ns() - start) / crossings;
}

INLINE void stamp(uint64_t *buffer, long bytes, uint64_t value)
{
    for (long i = 0; i < bytes / 8; i += LINE / 8)
        buffer[i] = value + i;
}

INLINE void verify(const uint64_t *buffer, long bytes, uint64_t value)
{
    uint64_t wrong = 0;
    for (long i = 0; i < bytes / 8; i += LINE / 8)
        wrong |= buffer[i] ^ (value + i);
    if (wrong)
        errx(1, "wrong payload");
}

/* A slot is a flag and a piece. `spread` is 2 for BLOCK bytes out of every line, or else 1. */
INLINE void move(int is_sender, void *buffer, long bytes, long spread)
{
    long piece = bytes < PIECE ? bytes : PIECE, lead = piece < 1024 ? 8 : LINE;
    long block = spread > 1 ? BLOCK : piece, *count = is_sender ? &sent : &received;
    __auto_type ring = &shared->to[side ^ is_sender];
    long done = 0;
    do {
        char *slot = ring->slots + *count % SLOTS * ((lead + piece > LINE ? piece : 0) + LINE);
        long number = ++*count;
        while (is_sender && number > room_until)
            room_until = atomic_load_explicit(&ring->consumed, memory_order_acquire) + SLOTS;
        while (!is_sender &&
               atomic_load_explicit((atomic_long *)slot, memory_order_acquire) != number)
            continue;
        for (long at = 0; at < piece; at += block) {
            char *own = (char *)buffer + (done + at) * spread, *packed = slot + lead + at;
            memcpy(is_sender ? packed : own, is_sender ? own : packed, block);
        }
        if (is_sender)
            atomic_store_explicit((atomic_long *)slot, number, memory_order_release);
        else if (number % (SLOTS / 4) == 0)
            atomic_store_explicit(&ring->consumed, number, memory_order_release);
    } while ((done += piece) < bytes);
}

INLINE double ping_pong(long bytes, long spread, long repeat)
{
    for (int turn = 0; turn < 2; turn++) {
        if (turn == side)
            stamp(out, bytes * spread, repeat);
        move(turn == side, turn == side ? out : in, bytes, spread);
        if (turn != side)
            verify(in, bytes * spread, repeat);
    }
    return 2;
}

INLINE double stream(long bytes, long window, long repeat)
{
    for (long k = 0; k < window; k++) {
        if (side == 0)
            stamp(out + k * bytes / 8, bytes, repeat + k);
        move(side == 0, out + k * bytes / 8, bytes, 1);
    }
    for (long k = 0; side == 1 && k < window; k++)
        verify(out + k * bytes / 8, bytes, repeat + k);
    move(side == 1, in, 0, 1);
    return window;
}

INLINE double exchange(long bytes, long repeat)
{
    stamp(out, bytes, repeat);
    move(1, out, bytes, 1);
    move(0, in, bytes, 1);
    verify(in, bytes, repeat);
    return 1;
}

/* The kernel copies, one half for each side. */
static double stream_by_halves(long bytes, long window, long repeat)
{
    for (long k = 0; side == 0 && k < window; k++)
        stamp(out + k * bytes / 8, bytes, repeat + k);
    cross(2);
    struct iovec half = {out + side * window * bytes / 16, window * bytes / 2};
    if ((side ? process_vm_readv : process_vm_writev)(other, &half, 1, &half, 1, 0) < 0)
        err(1, "cross-memory attach");
    cross(2);
    for (long k = 0; side == 1 && k < window; k++)
        verify(out + k * bytes / 8, bytes, repeat + k);
    cross(4);
    return window;
}

/* Distinct, sparse, and never 0, which marks a free place. */
INLINE uint64_t tag_of(long index)
{
    return index * 2654435761 % 8388593 + 1;
}

/* Messages arrive in a scattered order, wait in a table, and are then asked for by tag. */
static double unexpected(long repeat)
{
    enum { DEPTH = 100, COPRIME_STEP = 37, PLACES = 512 };
    static struct message {
        uint64_t tag, value;
    } waiting[PLACES];
    for (long k = 0; k < DEPTH; k++) {
        long index = k * COPRIME_STEP % DEPTH;
        struct message message = {tag_of(index), repeat + index};
        move(side == 0, &message, sizeof message, 1);
        if (side == 1) {
            uint64_t place = message.tag % PLACES;
            while (waiting[place].tag)
                place = (place + 1) % PLACES;
            waiting[place] = message;
        }
    }
    exchange(0, repeat); /* a barrier, behind the messages in the ring */
    for (long k = 0; side == 1 && k < DEPTH; k++) {
        uint64_t place = tag_of(k) % PLACES;
        while (waiting[place].tag != tag_of(k))
            place = (place + 1) % PLACES;
        waiting[place].tag = 0;
        verify(&waiting[place].value, 8, repeat + k);
    }
    exchange(0, repeat);
    return DEPTH;
}

static const char *const names[] = {"latency-8",    "latency-256",   "latency-4k", "latency-64k",
                                    "strided-256k", "ring-16k",      "stream-8",   "stream-1k",
                                    "stream-4m",    "unexpected-100"};

/* Returns the number of messages. Constant sizes let the compiler make the best copy of each. */
static double run(size_t workload, long repeat)
{
    switch (workload) {
    case 0:
        return ping_pong(8, 1, repeat);
    case 1:
        return ping_pong(256, 1, repeat);
    case 2:
        return ping_pong(4 << 10, 1, repeat);
    case 3:
        return ping_pong(64 << 10, 1, repeat);
    case 4:
        return ping_pong(256 << 10, 2, repeat);
    case 5:
        return exchange(16 << 10, repeat);
    case 6:
        return stream(8, 64, repeat);
    case 7:
        return stream(1024, 64, repeat);
    case 8:
        return stream_by_halves(4 << 20, 8, repeat);
    default:
        return unexpected(repeat);
    }
}

static void measure(size_t workload)
{
    static const long repeats[] = {30000, 20000, 5000, 1000, 200, 3000, 3000, 1000, 2, 2000};
    /* An old payload might pass for a flag. */
    cross(4);
    memset(shared->to[side].slots, 0, sizeof shared->to[side].slots);
    for (int round = -1; round < ROUNDS; round++) {
        cross(4);
        double before = cross(4000), start = now_ns(), messages = 0;
        for (long repeat = 0; repeat < repeats[workload]; repeat++)
            messages += run(workload, repeat);
        double each = (now_ns() - start) / messages, after = cross(4000);
        if (side == 0 && round >= 0)
            printf("round %s %.1f %.1f %.1f\n", names[workload], each, before, after);
    }
}

int main(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    out = aligned_alloc(4096, LONGEST);
    in = aligned_alloc(4096, LONGEST);
    if (shared == MAP_FAILED || !out || !in || (other = fork()) < 0)
        err(1, "start");
    side = !other;
    if (side) {
        other = getppid();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    prctl(PR_SET_PTRACER, other);
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(side, &core);
    if (sched_setaffinity(0, sizeof core, &core))
        err(1, "core %d", side);
    for (size_t workload = 0; workload < sizeof names / sizeof *names; workload++)
        measure(workload);
    int status = 0;
    return side == 0 && (wait(&status) < 0 || status);
}
