/* The ring of btl/shm/ring.h and the doorbell of include/tern/doorbell.h, for Spin.
 *
 * A store waits in its thread's buffer, and stores to different places leave it in any order. A
 * release or a read-modify-write first waits until the buffer is empty. A wrong byte fails an
 * assertion, and a lost wake-up leaves the receiver asleep in an invalid end state.
 *
 * PUBLISH_RELEASES, RETURN_RELEASES and FIRST_NAP_ENDS are 1 or 0. */

#define LINES 2
#define SENDERS 2
#define EACH 2
#define RECEIVER SENDERS

#define BODY(position) ((position) % LINES)
#define WORD(position) (LINES + (position) % LINES)
#define RELEASED (2 * LINES)
#define LAP(position) ((position) / LINES + 1)
#define PAYLOAD(position) ((position) + 1)

typedef Buffer { byte waiting[RELEASED + 1]; byte count }; /* a value plus one, or zero */

byte memory[RELEASED + 1];
Buffer buffers[SENDERS + 1];
byte claimed, bell;
bool asleep;

#define DRAINED(thread) (buffers[thread].count == 0)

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
        /* The claim is relaxed, and so drains nothing. */
        d_step { claimed < memory[RELEASED] + LINES; position = claimed; claimed++ };
        store(me, BODY(position), PAYLOAD(position));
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

proctype receiver() {
    byte position, armed;
    bool is_first_nap, has_timed_out;
    do
    :: position == SENDERS * EACH -> break
    :: position < SENDERS * EACH ->
        if
        :: memory[WORD(position)] == LAP(position) ->
            assert(memory[BODY(position)] == PAYLOAD(position));
            /* It takes the line into its own cache. */
            store(RECEIVER, BODY(position), 0);
            !RETURN_RELEASES || DRAINED(RECEIVER);
            store(RECEIVER, RELEASED, position + 1);
            d_step { position++; armed = 0 }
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
