/* The lock of pml/core/progress_lock.h, for Spin.
 *
 * The application's stores wait in its buffer, and those to different places leave it in any order.
 * A release, a mutex and the thread's membarrier first wait until the buffer is empty. Without its
 * compiler barrier, the application may read `is_taken` before it stores `is_in_call`. Without its
 * acquire, the thread may read the data before it reads `is_in_call`.
 *
 * Both sides add one to the data under the lock. An assertion fails if both are inside, or if an
 * addition is lost. A side that waits for ever is an invalid end state.
 *
 * BEGIN_IS_ORDERED, END_RELEASES, THREAD_FENCES and THREAD_ACQUIRES are 1 or 0. */

#define CALLS 3
#define LOOKS 3
#define IN_CALL 0
#define DATA 1

byte memory[2];
byte waiting[2]; /* the application's buffer: a value plus one, or zero */
bool is_taken, mutex;
bool application_is_inside, thread_is_inside;
byte additions;

#define DRAINED (waiting[IN_CALL] == 0 && waiting[DATA] == 0)
#define LOAD(place) (waiting[place] -> waiting[place] - 1 : memory[place])

inline store(place, value) {
    d_step { waiting[place] == 0; waiting[place] = value + 1 }
}

inline drain(place) {
    d_step { waiting[place] != 0; memory[place] = waiting[place] - 1; waiting[place] = 0 }
}

active proctype cache() {
end:
    do
    :: drain(IN_CALL)
    :: drain(DATA)
    od
}

inline take_back_if(condition) {
    if
    :: condition ->
        d_step { DRAINED && !mutex; mutex = true }
        is_taken = false;
        mutex = false
    :: else
    fi
}

active proctype application() {
    byte calls, seen;
    bool was_taken;
    do
    :: calls < CALLS ->
        if
        :: store(IN_CALL, 1); was_taken = is_taken
#if !BEGIN_IS_ORDERED
        :: was_taken = is_taken; store(IN_CALL, 1)
#endif
        fi;
        take_back_if(was_taken);
        d_step { application_is_inside = true; assert(!thread_is_inside); seen = LOAD(DATA) }
        /* A nested call may find the flag of a thread that is only trying. */
        take_back_if(is_taken);
        assert(seen == additions);
        store(DATA, seen + 1);
        d_step { additions++; application_is_inside = false }
        DRAINED || !END_RELEASES;
        store(IN_CALL, 0);
        calls++
    :: else -> break
    od
}

/* The thread's own stores are sequentially consistent, or lie under the mutex. */
active proctype thread() {
    byte looks, seen;
    bool has_read_early;
    do
    :: looks < LOOKS ->
        d_step { !mutex; mutex = true; has_read_early = false }
        if
        :: !is_taken && !memory[IN_CALL] ->
            is_taken = true;
            DRAINED || !THREAD_FENCES;
            if
            :: skip
#if !THREAD_ACQUIRES
            :: seen = memory[DATA]; has_read_early = true
#endif
            fi;
            is_taken = !memory[IN_CALL]
        :: else
        fi;
        if
        :: is_taken ->
            d_step { thread_is_inside = true; assert(!application_is_inside) }
            seen = (has_read_early -> seen : memory[DATA]);
            assert(seen == additions);
            d_step { memory[DATA] = seen + 1; additions++; thread_is_inside = false }
        :: else
        fi;
        mutex = false;
        looks++
    :: else -> break
    od
}
