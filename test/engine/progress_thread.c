/* What an application can notice of the progress thread. REFUSED_THREAD=N lets the PML's Nth thread
 * and all later ones fail to start. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>

#include "test/support/absence.h"
#include "test/support/pair.h"

enum { SIZE = 1 << 20 };

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
__attribute__((visibility("default"))) int pthread_create(pthread_t *thread,
                                                          const pthread_attr_t *attributes,
                                                          void *(*run)(void *), void *argument)
{
    static long made_by_pml;
    Dl_info owner;
    if (dladdr((void *)run, &owner) && strstr(owner.dli_fname, "mca_pml_tern") &&
        ++made_by_pml >= number_in("REFUSED_THREAD", INT32_MAX))
        return EAGAIN;
    __typeof__(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    return next(thread, attributes, run, argument);
}

/* Returns the number of the progress threads, and the signals that all of them block. */
static int count_threads(unsigned long long *blocked)
{
    int count = 0;
    *blocked = ~0ULL;
    DIR *tasks = opendir("/proc/self/task");
    EXPECT(tasks, "a list of threads");
    for (struct dirent *task; (task = readdir(tasks));) {
        char line[300];
        snprintf(line, sizeof line, "/proc/self/task/%s/status", task->d_name);
        FILE *status = fopen(line, "r");
        bool is_named = false;
        while (status && fgets(line, sizeof line, status)) {
            is_named |= !strcmp(line, "Name:\ttern-progress\n");
            if (is_named && !strncmp(line, "SigBlk:", 7))
                *blocked &= strtoull(line + 7, NULL, 16);
        }
        count += is_named;
        if (status)
            fclose(status);
    }
    closedir(tasks);
    return count;
}

static void threads_and_their_signals(void)
{
    unsigned long long blocked;
    int count = count_threads(&blocked);
    EXPECT(count == number_in("EXPECTED_THREADS", -1), "%d threads", count);
    /* The C library keeps the numbers between the two ranges for itself. */
    for (int signal = 1; signal <= SIGRTMAX; signal++)
        EXPECT(blocked >> (signal - 1) & 1 || signal == SIGKILL || signal == SIGSTOP ||
                   signal == SIGSEGV || signal == SIGBUS || (signal > SIGSYS && signal < SIGRTMIN),
               "signal %d", signal);
}

/* Both ranks have left an exchange to itself for a while when `meanwhile` runs. */
static void exchange_around(void (*meanwhile)(void), MPI_Comm comm)
{
    unsigned char *out = filled(SIZE, rank), *in = zeroed(SIZE);
    MPI_Request requests[2];
    MPI_Irecv(in, SIZE, MPI_BYTE, !rank, 1, comm, &requests[0]);
    MPI_Isend(out, SIZE, MPI_BYTE, !rank, 1, comm, &requests[1]);
    if (comm != WORLD)
        MPI_Comm_free(&comm);
    meanwhile();
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_filled(in, SIZE, !rank);
    free(out);
    free(in);
}

static void nap(void)
{
    usleep(30000);
}

static void exchange(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    exchange_around(nap, comm);
}

static void start_children(void)
{
    int status;
    pid_t child = fork();
    if (!child)
        exit(7);
    EXPECT(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7, "%d", status);
    // NOLINTNEXTLINE(cert-env33-c): the shell is what is tested
    status = system("! ls -l /proc/self/fd | grep -q timerfd");
    EXPECT(status == 0, "a descriptor of tern's in a child");
}

static void children(void)
{
    for (int round = 0; round < 20; round++)
        exchange_around(start_children, WORLD);
}

static pthread_t main_thread;
static bool is_away;
static int callbacks;

static void note_callback(void)
{
    EXPECT(pthread_equal(pthread_self(), main_thread) && !is_away, "a callback behind its back");
    callbacks++;
}

static void reduce(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    note_callback();
}

static void on_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    note_callback();
}

/* coll/adapt calls the operation from the callbacks of its requests. */
static void callbacks_wait_for_application(void)
{
    char *out = zeroed(SIZE), *in = zeroed(SIZE), *result = zeroed(SIZE);
    MPI_Op operation;
    MPI_Errhandler handler;
    MPI_Comm comm;
    MPI_Request requests[3];
    main_thread = pthread_self();
    MPI_Op_create(reduce, true, &operation);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Irecv(in, SIZE / 2, MPI_BYTE, !rank, 1, comm, &requests[0]);
    MPI_Isend(out, SIZE, MPI_BYTE, !rank, 1, comm, &requests[1]);
    MPI_Ireduce(out, result, SIZE, MPI_BYTE, operation, 0, comm, &requests[2]);
    is_away = true;
    usleep(300000);
    is_away = false;
    int before = callbacks;
    EXPECT(error_class(MPI_Wait(&requests[0], MPI_STATUS_IGNORE)) == MPI_ERR_TRUNCATE, "an error");
    MPI_Waitall(2, requests + 1, MPI_STATUSES_IGNORE);
    EXPECT(callbacks > before && callbacks > !rank, "%d callbacks", callbacks);
    free(out);
    free(in);
    free(result);
}

/* A thread that is late only wakes less often, so this bound holds on a loaded machine too. */
static void idle_thread_rarely_wakes(void)
{
    enum { POSTED = 100, AT_FIRST = 30, EACH_SECOND = 11 };
    static char bytes[POSTED][8192];
    MPI_Request requests[POSTED];
    exchange_some_sizes(WORLD);
    for (int i = 0; i < POSTED; i++)
        MPI_Irecv(bytes[i], sizeof bytes[i], MPI_BYTE, MPI_ANY_SOURCE, 99, WORLD, &requests[i]);
    counter_t wakeups = counter_open("pml_tern_progress_thread_wakeups");
    double start = MPI_Wtime();
    sleep(2);
    unsigned long long count = counter_read(wakeups);
    EXPECT((double)count < AT_FIRST + EACH_SECOND * (MPI_Wtime() - start), "%llu wake-ups", count);
    for (int i = 0; i < POSTED; i++)
        MPI_Cancel(&requests[i]);
    MPI_Waitall(POSTED, requests, MPI_STATUSES_IGNORE);
}

/* They need nothing of their receiver, which they would otherwise interrupt one by one. */
static void unexpected_messages_rarely_wake(void)
{
    enum { COUNT = 1000, AT_FIRST = 50, EACH_SECOND = 250 };
    exchange_some_sizes(WORLD);
    int receiver = pid_of(RECEIVER), value = 0;
    if (rank == SENDER) {
        for (int i = 0; i < COUNT; i++) {
            usleep(300);
            MPI_Send(&value, 1, MPI_INT, RECEIVER, 1, WORLD);
        }
        send_signal(receiver);
        return;
    }
    counter_t wakeups = counter_open("pml_tern_progress_thread_wakeups");
    double start = MPI_Wtime();
    await_signal();
    unsigned long long count = counter_read(wakeups);
    EXPECT((double)count < AT_FIRST + EACH_SECOND * (MPI_Wtime() - start), "%llu wake-ups", count);
    for (int i = 0; i < COUNT; i++)
        MPI_Recv(&value, 1, MPI_INT, SENDER, 1, WORLD, MPI_STATUS_IGNORE);
}

static void window_of_the_host_ends_it(void)
{
    static int word;
    unsigned long long blocked;
    MPI_Win window;
    EXPECT(count_threads(&blocked), "a thread at first");
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &window);
    while (count_threads(&blocked))
        nap();
    exchange();
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"exchange", exchange},
        {"threads_and_their_signals", threads_and_their_signals},
        {"children", children},
        {"callbacks_wait_for_application", callbacks_wait_for_application},
        {"idle_thread_rarely_wakes", idle_thread_rarely_wakes},
        {"unexpected_messages_rarely_wake", unexpected_messages_rarely_wake},
        {"window_of_the_host_ends_it", window_of_the_host_ends_it},
        {0}};
    absence_prepare();
    int result = run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
    /* A thread that has been joined may stay in the list for a moment. */
    for (unsigned long long blocked; count_threads(&blocked);)
        nap();
    return result;
}
