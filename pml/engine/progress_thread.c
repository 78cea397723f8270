/* Wakes for the timer, a network or a neighbour, and polls until nothing more moves.
 *
 * A futex and a descriptor cannot be waited for in one call. So where there are neighbours, "the
 * thread" is two that sleep on one kind each, and whichever wakes does the work. */
#include "pml/engine/progress_thread.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/timerfd.h>

#include "pml/core/staging.h"
#include "pml/engine/progress_timer.h"
#include "pml/engine/wait.h"
#include "pml/engine/watcher.h"
#include "util/clock.h"
#include "util/thread.h"

enum {
    /* These two are in nanoseconds. */
    SPIN_TIME = 15000,     /* for a transfer's next packet: about what a wake-up would cost */
    LEAST_ABSENCE = 50000, /* in a shorter one, the thread has only been in the way */
    MOST_ARMINGS = 4,      /* in a row, of a network that wants to be polled first */
    /* Beyond so many runs that have only kept unexpected messages, the thread pauses. */
    FREE_RUNS = 4,
    MOST_DOUBLINGS = 16,
};

/* This is one of the application's spells outside MPI, from when the thread has noticed it. */
typedef struct absence {
    int64_t since; /* zero once it is over */
    int64_t last_event;
    bool was_expected; /* an early look has found it */
    bool has_helped;   /* the thread has done more than to keep unexpected messages */
    unsigned vain_runs;
} absence_t;

/* The progress lock's mutex guards all but the first three lines. */
static struct progress_thread {
    atomic_bool is_started;
    pthread_t on_descriptors, on_doorbell;
    int descriptors, timer_descriptor; /* the first is for epoll, and has the second */

    bool has_doorbell_thread, is_enabled, is_stopping;
    tern_progress_timer_t timer;
    int64_t deadline;
    absence_t absence;
    bool watches_networks;
    uint32_t armed; /* the doorbell's word, or zero */
    /* These are the application's context switches, as of its last nonblocking call. */
    long sleeps, preemptions;
    bool overlaps; /* the thread has lately worked at no cost to the application */
} thread;

static pthread_mutex_t *const mutex = &tern_progress_lock.mutex;

static void set_timer(int64_t time, int64_t delay)
{
    thread.deadline = time + delay;
    timerfd_settime(thread.timer_descriptor, 0,
                    &(struct itimerspec){.it_value = {delay / TERN_SECOND, delay % TERN_SECOND}},
                    NULL);
}

static void update_engine(void)
{
    bool is_pending = thread.timer.delay;
    bool may_pay = tern_progress_timer_can_pay(&thread.timer) || thread.absence.has_helped;
    atomic_store_explicit(&tern_engine.may_look_early, thread.is_enabled && !is_pending && may_pay,
                          memory_order_relaxed);
    atomic_store_explicit(&tern_engine.leaves_bulk, is_pending && thread.overlaps,
                          memory_order_relaxed);
    if (tern_transports.progress_state)
        atomic_store_explicit(&tern_transports.progress_state->has_spare_core,
                              (is_pending || thread.absence.since) && thread.overlaps,
                              memory_order_relaxed);
}

/* Every arrival would pay for a descriptor that stayed in the set. */
static void watch_networks(bool watches)
{
    for (size_t i = 0; watches != thread.watches_networks && i < tern_transports.network_count; i++)
        if (tern_transports.networks[i].descriptor >= 0)
            epoll_ctl(thread.descriptors, watches ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                      tern_transports.networks[i].descriptor,
                      &(struct epoll_event){.events = EPOLLIN});
    thread.watches_networks = watches;
}

static void disarm_doorbell(void)
{
    if (thread.armed)
        tern_doorbell_disarm(&tern_transports.progress_state->doorbell, thread.armed);
    thread.armed = 0;
}

static void show_absence(bool is_away)
{
    if (tern_transports.progress_state)
        atomic_store_explicit(&tern_transports.progress_state->is_away, is_away,
                              memory_order_relaxed);
}

static bool has_transfers(void)
{
    return tern_engine_is_busy() || tern_count_get(&tern_engine.unanswered_sends) ||
           tern_workers_sum(offsetof(tern_worker_t, inflow));
}

typedef struct run {
    bool has_events, has_helped;
    bool is_armed; /* whatever comes next will wake the thread */
} run_t;

static bool poll_once(run_t *run)
{
    int64_t stored = tern_stores_used();
    void (*on_absence)(int64_t) = tern_engine.on_absence;
    if (on_absence)
        on_absence(tern_roughly_now() - thread.absence.since);
    tern_engine.postponed = 0;
    if (tern_poll() <= tern_engine.postponed)
        return false;
    thread.absence.last_event = tern_now();
    run->has_events = true;
    run->has_helped |= tern_stores_used() <= stored;
    return true;
}

/* A stream of unexpected messages would otherwise interrupt the application for each. */
static bool pauses(const run_t *run)
{
    return run->has_events && !run->has_helped && thread.absence.vain_runs >= FREE_RUNS;
}

/* Returns false if a network has to be polled first. */
static bool arm(void)
{
    if (thread.has_doorbell_thread)
        thread.armed = tern_doorbell_arm(&tern_transports.progress_state->doorbell);
    /* From now on a sender that begins to wait rings. */
    tern_engine_resume_postponed();
    return !tern_transports_need_networks() || tern_networks_arm();
}

/* Returns false if the application wants the lock. */
static bool poll_until_idle(run_t *run)
{
    for (unsigned armings = 0; !tern_progress_lock_is_wanted();) {
        if (tern_staging_is_backed_up()) {
            run->is_armed = false;
            return true;
        }
        if (poll_once(run)) {
            run->is_armed = false;
            armings = 0;
        } else if (run->is_armed || armings == MOST_ARMINGS || pauses(run)) {
            return true;
        } else if (!run->has_helped || tern_now() - thread.absence.last_event > SPIN_TIME ||
                   !has_transfers()) {
            run->is_armed = arm();
            armings++;
        }
    }
    return false;
}

/* Nothing rings for room in a neighbour's ring, nor for the end of a poller's wait. */
static bool must_poll(const run_t *run)
{
    return !run->is_armed || tern_engine_is_busy() ||
           (tern_transports_need_networks() && !tern_watcher_hears_networks()) ||
           (tern_transports.poll_count && !thread.has_doorbell_thread);
}

static void prepare_to_sleep(const run_t *run)
{
    absence_t *absence = &thread.absence;
    int64_t time = tern_now(), idle_time = time - absence->last_event;
    if (pauses(run))
        idle_time = (int64_t)TERN_FIRST_LOOK << tern_min(absence->vain_runs, MOST_DOUBLINGS);
    absence->vain_runs = run->has_helped ? 0 : absence->vain_runs + run->has_events;
    if (!run->is_armed)
        disarm_doorbell();
    watch_networks(run->is_armed && tern_transports_need_networks());
    int64_t delay = tern_progress_timer_sleep(&thread.timer, idle_time, must_poll(run));
    if (thread.deadline <= time || thread.deadline > time + delay)
        set_timer(time, delay);
}

/* The thread has the progress lock. */
static void run_transfers(void)
{
    run_t run = {0};
    tern_engine.takes_core = !thread.overlaps && tern_now() - thread.absence.since < TERN_TICK;
    disarm_doorbell();
    tern_progress_lock_set_running(true);
    bool is_idle = poll_until_idle(&run);
    tern_progress_lock_set_running(false);
    tern_count_add_alone(&tern_counters.progress_runs, run.has_events);
    thread.absence.has_helped |= run.has_helped;
    /* Whoever wants the lock need not take it back, so the thread comes again. */
    run.is_armed &= is_idle;
    prepare_to_sleep(&run);
}

static void begin_absence(int64_t time)
{
    thread.absence = (absence_t){time, time, .was_expected = thread.timer.delay};
    thread.timer.delay = 0;
    tern_engine.has_answered = false;
    show_absence(true);
}

static void on_timer(int64_t time)
{
    bool was_taken = tern_progress_lock.is_taken;
    if (!thread.timer.delay && !was_taken)
        tern_progress_timer_tick(&thread.timer);
    if (thread.is_enabled && tern_progress_lock_take()) {
        if (!was_taken)
            begin_absence(time);
        update_engine();
        run_transfers();
    } else {
        set_timer(time, tern_progress_timer_next(&thread.timer, thread.timer.delay));
        update_engine();
    }
}

/* The application may leave again before what it has started is done. */
static bool expects_absence(const absence_t *absence)
{
    return absence->has_helped ? has_transfers() || tern_host_has_windows_or_files()
                               : absence->was_expected;
}

/* A network moves data while the rank computes. On a node only a rank that waits gains anything. */
static bool has_served_others(void)
{
    return tern_engine.has_answered || tern_transports_need_networks() ||
           tern_host_has_windows_or_files();
}

static void on_return(void)
{
    int64_t time = tern_now();
    absence_t *absence = &thread.absence;
    int64_t length = tern_count_get(&tern_progress_lock.wanted_since) - absence->since;
    disarm_doorbell();
    watch_networks(false);
    show_absence(false);
    bool is_expected = expects_absence(absence);
    absence->has_helped &= length >= LEAST_ABSENCE;
    absence->since = 0;
    if (absence->has_helped && has_served_others())
        tern_progress_timer_earn(&thread.timer, length + TERN_LOOK_PRICE / 2);
    int64_t delay = tern_progress_timer_next(&thread.timer, is_expected);
    if (thread.deadline > time + delay || thread.deadline < time + delay / 2)
        set_timer(time, delay);
    update_engine();
    tern_engine_return_to_application();
}

/* An absence of any length pays if the application has slept in it, or has kept its core. */
static void note_context_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    if (thread.absence.has_helped) {
        thread.overlaps = usage.ru_nvcsw != thread.sleeps || usage.ru_nivcsw == thread.preemptions;
        tern_progress_timer_earn(&thread.timer, thread.overlaps ? TERN_OVERLAP_CREDIT : 0);
    }
    thread.absence.has_helped = false;
    thread.overlaps &= thread.timer.credit > TERN_LOOK_PRICE;
    thread.sleeps = usage.ru_nvcsw;
    thread.preemptions = usage.ru_nivcsw;
}

void tern_progress_thread_look_soon(void)
{
    if (pthread_mutex_trylock(mutex))
        return;
    if (thread.is_enabled && !thread.timer.delay && !tern_progress_lock.is_taken) {
        note_context_switches();
        int64_t delay = tern_progress_timer_next(&thread.timer, true);
        if (thread.timer.delay)
            set_timer(tern_now(), delay);
        update_engine();
    }
    pthread_mutex_unlock(mutex);
}

static void *sleep_on_descriptors(void *unused)
{
    tern_thread_prefer_short_slices();
    if (!tern_progress_lock_register())
        return unused;
    pthread_mutex_lock(mutex);
    while (!thread.is_stopping) {
        int64_t time = tern_now();
        if (time >= thread.deadline)
            on_timer(time);
        else if (thread.watches_networks)
            run_transfers();
        pthread_mutex_unlock(mutex);
        epoll_wait(thread.descriptors, &(struct epoll_event){0}, 1, -1);
        pthread_mutex_lock(mutex);
        tern_count_add_alone(&tern_counters.progress_wakeups, 1);
    }
    pthread_mutex_unlock(mutex);
    return unused;
}

static void *sleep_on_doorbell(void *unused)
{
    tern_doorbell_t *doorbell = &tern_transports.progress_state->doorbell;
    tern_thread_prefer_short_slices();
    pthread_mutex_lock(mutex);
    while (!thread.is_stopping) {
        uint32_t word = atomic_load(&doorbell->word);
        if (thread.armed && thread.armed != word) {
            run_transfers();
            continue;
        }
        pthread_mutex_unlock(mutex);
        syscall(SYS_futex, &doorbell->word, FUTEX_WAIT, word, NULL, NULL, 0);
        pthread_mutex_lock(mutex);
        tern_count_add_alone(&tern_counters.progress_wakeups, 1);
    }
    pthread_mutex_unlock(mutex);
    return unused;
}

static bool start_named(pthread_t *handle, void *(*run)(void *))
{
    if (tern_thread_start(handle, run, NULL))
        return false;
    pthread_setname_np(*handle, "tern-progress");
    return true;
}

static void close_descriptors(void)
{
    close(thread.descriptors);
    close(thread.timer_descriptor);
}

void tern_progress_thread_start(void)
{
    tern_progress_lock_construct(on_return);
    if (!tern_settings.progress_thread)
        return;
    /* All ticks on a core together come at the same rate, however many ranks share it. */
    size_t sharing = tern_max(tern_host_local_count() / (size_t)get_nprocs_conf(), 1);
    thread = (struct progress_thread){
        .descriptors = epoll_create1(EPOLL_CLOEXEC),
        .timer_descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
        .timer = {.tick = (int64_t)sharing * TERN_TICK, .credit = TERN_OVERLAP_CREDIT},
        .overlaps = true};
    pthread_mutex_lock(mutex);
    thread.is_started = !epoll_ctl(thread.descriptors, EPOLL_CTL_ADD, thread.timer_descriptor,
                                   &(struct epoll_event){.events = EPOLLIN}) &&
                        start_named(&thread.on_descriptors, sleep_on_descriptors);
    thread.has_doorbell_thread = thread.is_started && tern_transports.progress_state &&
                                 start_named(&thread.on_doorbell, sleep_on_doorbell);
    pthread_mutex_unlock(mutex);
    if (!thread.is_started)
        close_descriptors();
}

void tern_progress_thread_enable(void)
{
    pthread_mutex_lock(mutex);
    thread.is_enabled = thread.is_started;
    update_engine();
    pthread_mutex_unlock(mutex);
}

void tern_progress_thread_stop(void)
{
    if (!atomic_exchange(&thread.is_started, false))
        return;
    tern_progress_lock_pause();
    thread.is_stopping = true;
    thread.is_enabled = thread.overlaps = false;
    update_engine();
    set_timer(0, 1);
    tern_progress_lock_resume();
    pthread_join(thread.on_descriptors, NULL);
    if (thread.has_doorbell_thread) {
        tern_doorbell_t *doorbell = &tern_transports.progress_state->doorbell;
        tern_doorbell_wake(doorbell, tern_doorbell_arm(doorbell));
        pthread_join(thread.on_doorbell, NULL);
    }
    while (tern_progress_lock.is_taken)
        tern_progress_lock_take_back();
    close_descriptors();
}
