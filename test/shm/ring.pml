/* The ring of btl/shm/ring.h and the doorbell of include/tern/doorbell.h, for Spin.
 *
 * A store waits in its thread's buffer, and stores to different places leave it in any order. A
 * release or a read-modify-write first waits until the buffer is empty. A load with no acquire
 * may be passed by what follows it: a later load then has a stale value, and a later store lands
 * early. A wrong byte fails an assertion, and a lost record or wake-up leaves the receiver asleep
 * in an invalid end state.
 *
 * PUBLISH_RELEASES, RETURN_RELEASES, PEEK_ACQUIRES, ROOM_ACQUIRES, REWIND_IS_ATOMIC,
 * SOME_LAPS_ARE_FULL and FIRST_NAP_ENDS are 1 or 0. */

#define LINES 2
#define SENDERS 2
#define EACH 2
#define RECEIVER SENDERS
#define LAPS 4 /* after which a word shows the same lap again */
#define FULL_LAP_EVERY 2
#define REWIND_LINES 1

#define BODY(position) ((position) % LINES)
#define WORD(position) (LINES + (position) % LINES)
#define RELEASED (2 * LINES)
#define LAP(position) (((position) / LINES + 1) % LAPS)
#define NEXT_LAP(position) (((position) / LINES + 1) * LINES)
#define PAYLOAD(position) ((position) + 1)

typedef Buffer { byte waiting[RELEASED + 1]; byte count }; /* a value plus one, or zero */

byte memory[RELEASED + 1];
Buffer buffers[SENDERS + 1];
byte claimed, bell;
bool asleep;

#define DRAINED(thread) (buffers[thread].count == 0)
#define HAS_ROOM(position) ((position) < memory[RELEASED] + LINES)
#define IS_READY(position) (memory[WORD(position)] == LAP(position))
#define MAY_REWIND(position) \
    ((position) % LINES >= REWIND_LINES && (!SOME_LAPS_ARE_FULL || LAP(position) % FULL_LAP_EVERY))

inline store(thread, place, value) {
    d_step {
        buffers[thread].waiting[place] == 0;
        buffers[thread].waiting[place] = value + 1;
        buffers[thread].count++
    }
}

inline drain(place) {
    d_step {
        buffers[owner].waiting[place] != 0;
        memory[place] = buffers[owner].waiting[place] - 1;
        buffers[owner].waiting[place] = 0;
        buffers[owner].count--
    }
}

proctype cache(byte owner) {
end:
    do
    :: drain(0)
    :: drain(1)
    :: drain(2)
    :: drain(3)
    :: drain(RELEASED)
    od
}

proctype sender(byte me) {
    byte sent, position, seen;
    do
    :: sent == EACH -> break
    :: sent < EACH ->
        /* The claim is relaxed, and so drains nothing. Without the acquire, the load that shows the
         * room may take effect as late as the release that follows the body. */
        d_step { !ROOM_ACQUIRES || HAS_ROOM(claimed); position = claimed; claimed++ };
        store(me, BODY(position), PAYLOAD(position));
#if !ROOM_ACQUIRES
        HAS_ROOM(position);
#endif
        !PUBLISH_RELEASES || DRAINED(me);
        store(me, WORD(position), LAP(position));
        seen = bell;
        if
        :: seen % 2 ->
            DRAINED(me);
            if
            :: d_step { bell == seen; bell++ }; asleep = false
            :: bell != seen
            fi
        :: else
        fi;
        d_step { sent++; seen = 0; position = 0 }
    od
}

inline return_lines() {
    !RETURN_RELEASES || DRAINED(RECEIVER);
    store(RECEIVER, RELEASED, position)
}

/* The receiver claims the rest of the lap, unless a sender has claimed some of it first. */
inline rewind() {
    if
#if REWIND_IS_ATOMIC
    :: d_step { MAY_REWIND(position) && claimed == position; claimed = NEXT_LAP(position) };
#else
    :: MAY_REWIND(position) && claimed == position -> claimed = NEXT_LAP(position);
#endif
        position = NEXT_LAP(position);
        return_lines()
    :: true
    fi
}

proctype receiver() {
    byte position, received, body, armed;
    bool is_first_nap, has_timed_out;
    do
    :: received == SENDERS * EACH ->
        /* No word that the rewinding has left out may pass for one more record. */
        assert(!IS_READY(position));
        break
    :: received < SENDERS * EACH ->
#if !PEEK_ACQUIRES
        body = memory[BODY(position)];
#endif
        if
        :: IS_READY(position) ->
            d_step {
#if PEEK_ACQUIRES
                body = memory[BODY(position)];
#endif
                assert(body == PAYLOAD(position));
                body = 0
            };
            /* It takes the line into its own cache. */
            store(RECEIVER, BODY(position), 0);
            d_step { position++; received++; armed = 0 };
            return_lines();
            rewind()
        :: else ->
            /* The first nap is longer than a store stays in a buffer. Here the later ones never
             * end by themselves. */
            asleep = armed && bell == armed;
            if
            :: !asleep
            :: asleep && FIRST_NAP_ENDS && is_first_nap && DRAINED(0) && DRAINED(1) ->
                has_timed_out = true
            fi;
            d_step {
                DRAINED(RECEIVER);
                asleep = false;
                bell = bell | 1;
                is_first_nap = bell != armed || (is_first_nap && !has_timed_out);
                has_timed_out = false;
                armed = bell
            }
        fi
    od
}

init {
    atomic {
        run cache(0); run cache(1); run cache(RECEIVER);
        run sender(0); run sender(1); run receiver()
    }
}
