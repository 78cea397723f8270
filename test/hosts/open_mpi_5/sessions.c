/* MPI Sessions. Runs the one case that is named, on an even number of ranks. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/support/pair.h"

enum { MPIRUN_MICROSECONDS = 300000 };

static MPI_Session session;
static MPI_Group everyone;

static void begin(const char *thread_level)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", thread_level);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
    MPI_Group_rank(everyone, &rank);
    MPI_Group_size(everyone, &ranks);
}

static void end(void)
{
    MPI_Group_free(&everyone);
    MPI_Session_finalize(&session);
}

static MPI_Comm comm_of(MPI_Group group, const char *tag)
{
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

static MPI_Group every_other(int first)
{
    MPI_Group group;
    MPI_Group_range_incl(everyone, 1, (int[][3]){{first, ranks - 2 + first, 2}}, &group);
    return group;
}

static void use_and_free(MPI_Comm comm)
{
    exchange_some_sizes(comm);
    MPI_Comm_free(&comm);
}

/* The thread of tcp may hang up on a peer meanwhile. */
static _Thread_local bool is_in_pmix_finalize;
static int hang_up_microseconds, delayed_hang_ups;

/* The libraries call these two in place of the real ones. */
__attribute__((visibility("default"))) int PMIx_Finalize(const void *info, size_t count)
{
    int (*real)(const void *, size_t) = dlsym(RTLD_NEXT, "PMIx_Finalize");
    is_in_pmix_finalize = true;
    int result = real(info, count);
    is_in_pmix_finalize = false;
    return result;
}

__attribute__((visibility("default"))) int shutdown(int fd, int how)
{
    int (*real)(int, int) = dlsym(RTLD_NEXT, "shutdown");
    if (is_in_pmix_finalize && hang_up_microseconds) {
        usleep(hang_up_microseconds);
        delayed_hang_ups++;
    }
    return real(fd, how);
}

/* An mpirun with PMIx 5.0 answers a rank that finalizes before it notes the fact. If the rank hangs
 * up in between, it is taken for dead, and later sessions hang under any PML. So all ranks wait
 * before they hang up, and in each round one waits for `extra_microseconds` more. */
static void begin_again(int extra_microseconds)
{
    enum { ROUNDS = 4 };
    for (int round = 0; round < ROUNDS; round++) {
        begin(round % 2 ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SINGLE");
        use_and_free(comm_of(everyone, "again"));
        hang_up_microseconds = MPIRUN_MICROSECONDS + (rank == round ? extra_microseconds : 0);
        if (round == ROUNDS - 1)
            hang_up_microseconds = 0;
        end();
    }
    EXPECT(delayed_hang_ups == ROUNDS - 1, "%d", delayed_hang_ups);
}

static void repeated(void)
{
    begin_again(0);
}

/* One rank is still leaving a session when the others are well into the next. */
static void straggler(void)
{
    begin_again(500000);
}

enum { MAPPING_SIZE = 256 << 10, REUSES = 500, REMAPPINGS = 100 };

static void *new_mapping(void)
{
    return mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* In the second session one buffer is used again and again, at times with new pages beneath it. The
 * test counts the registrations. */
static void remapped(void)
{
    begin("MPI_THREAD_SINGLE");
    use_and_free(comm_of(everyone, "first"));
    hang_up_microseconds = MPIRUN_MICROSECONDS;
    end();
    hang_up_microseconds = 0;

    begin("MPI_THREAD_SINGLE");
    MPI_Comm comm = comm_of(everyone, "second");
    /* They lie apart, since the host also drops the registrations that border on what is moved. */
    void *others[REMAPPINGS];
    for (int i = 0; i < REMAPPINGS; i++)
        others[i] = new_mapping();
    new_mapping();
    char *buffer = new_mapping();
    for (int i = 0; i < REUSES + REMAPPINGS; i++) {
        if (i < REMAPPINGS)
            mremap(others[i], MAPPING_SIZE, MAPPING_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, buffer);
        if (rank % 2)
            MPI_Recv(buffer, MAPPING_SIZE, MPI_BYTE, rank ^ 1, 0, comm, MPI_STATUS_IGNORE);
        else
            MPI_Send(buffer, MAPPING_SIZE, MPI_BYTE, rank ^ 1, 0, comm);
    }
    MPI_Comm_free(&comm);
    end();
}

/* Each rank first makes as many communicators of its own as its number, so that no two ranks have
 * the same local index for a common one. */
static void from_groups(void)
{
    enum { LIVE = 6 };
    begin("MPI_THREAD_SINGLE");
    MPI_Group alone, own = every_other(rank % 2), other = every_other(!(rank % 2));
    MPI_Group_from_session_pset(session, "mpi://SELF", &alone);
    MPI_Comm *private = zeroed((rank + 1) * sizeof(MPI_Comm)), all[LIVE];
    char tag[64];
    for (int i = 0; i <= rank; i++) {
        snprintf(tag, sizeof tag, "private %d %d", rank, i);
        private[i] = comm_of(alone, tag);
    }
    exchange_some_sizes(private[0]);

    for (int i = 0; i < LIVE; i++) {
        snprintf(tag, sizeof tag, "all %d", i);
        all[i] = comm_of(everyone, tag);
        MPI_Send(&i, 1, MPI_INT, rank ^ 1, 0, all[i]);
    }
    for (int i = LIVE - 1, got; i >= 0; i--) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, all[i], MPI_STATUS_IGNORE);
        EXPECT(got == i, "the message of communicator %d in %d", got, i);
    }

    MPI_Comm inter, derived;
    MPI_Intercomm_create_from_groups(own, 0, other, 0, "halves", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    exchange_some_sizes(inter);
    MPI_Intercomm_merge(inter, rank % 2, &derived);
    use_and_free(derived);
    MPI_Comm_dup(all[0], &derived);
    use_and_free(derived);
    MPI_Comm_split(all[1], rank % 2, -rank, &derived);
    use_and_free(derived);
    MPI_Comm_free(&inter);
    for (int i = 0; i < LIVE; i++)
        use_and_free(all[i]);
    for (int i = 0; i <= rank; i++)
        MPI_Comm_free(&private[i]);
    free(private);
    end();
}

/* Each round leaves a message behind, for a communicator whose local index is used again. */
static void stale(void)
{
    begin("MPI_THREAD_SINGLE");
    for (int round = 0, got; round < 10; round++) {
        char tag[64];
        snprintf(tag, sizeof tag, "round %d", round);
        MPI_Comm comm = comm_of(everyone, tag);
        MPI_Sendrecv(&round, 1, MPI_INT, rank ^ 1, 0, &got, 1, MPI_INT, rank ^ 1, 0, comm,
                     MPI_STATUS_IGNORE);
        EXPECT(got == round, "%d in round %d", got, round);
        MPI_Send(&(int){-1}, 1, MPI_INT, rank ^ 1, 0, comm);
        MPI_Comm_free(&comm);
    }
    end();
}

/* A message that comes after its communicator has gone is dropped, and not parked for ever. */
static void too_late(void)
{
    begin("MPI_THREAD_SINGLE");
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_Comm kept = comm_of(everyone, "kept"), freed = comm_of(everyone, "freed");
    MPI_Barrier(freed);
    counter_t parked = counter_open("pml_tern_parked_packets");
    counter_t dropped = counter_open("pml_tern_stale_packets");
    if (rank % 2)
        MPI_Comm_free(&freed);
    MPI_Barrier(kept);
    if (rank % 2 == 0) {
        MPI_Send(&rank, 1, MPI_INT, rank + 1, 0, freed);
        MPI_Comm_free(&freed);
    }
    MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, rank ^ 1, 0, rank ^ 1, 0, kept, MPI_STATUS_IGNORE);
    EXPECT(counter_read(dropped) == (unsigned)rank % 2 && !counter_read(parked),
           "%llu, %llu parked", counter_read(dropped), counter_read(parked));
    MPI_Comm_free(&kept);
    MPI_T_finalize();
    end();
}

static void beside_world(void)
{
    begin("MPI_THREAD_SINGLE");
    MPI_Comm comm = comm_of(everyone, "before");
    exchange_some_sizes(comm);
    MPI_Init(NULL, NULL);
    exchange_some_sizes(WORLD);
    use_and_free(comm);
    /* The ranks differ in which call is their last. */
    if (rank % 2)
        end();
    MPI_Finalize();
    if (rank % 2 == 0)
        end();
}

/* The senders are at the end of their session long before their receivers begin. */
static void early_end(void)
{
    begin("MPI_THREAD_SINGLE");
    MPI_Comm comm = comm_of(everyone, "early");
    unsigned char *bytes = rank % 2 ? zeroed(SOME_SIZES_MOST) : filled(SOME_SIZES_MOST, 1);
    if (rank % 2)
        usleep(300000);
    for (int i = 0; i < COUNT_OF(SOME_SIZES); i++) {
        if (rank % 2) {
            MPI_Recv(bytes, SOME_SIZES[i], MPI_BYTE, rank - 1, 0, comm, MPI_STATUS_IGNORE);
            expect_filled(bytes, SOME_SIZES[i], 1);
        } else {
            MPI_Request request;
            MPI_Isend(bytes, SOME_SIZES[i], MPI_BYTE, rank + 1, 0, comm, &request);
            MPI_Request_free(&request);
        }
    }
    MPI_Comm_free(&comm);
    end();
    free(bytes);
}

static void *swap_numbers(void *comm)
{
    for (int i = 0, got; i < 2000; i++) {
        MPI_Sendrecv(&i, 1, MPI_INT, rank ^ 1, 0, &got, 1, MPI_INT, rank ^ 1, 0, *(MPI_Comm *)comm,
                     MPI_STATUS_IGNORE);
        EXPECT(got == i, "%d instead of %d", got, i);
    }
    return NULL;
}

/* Communicators come and go while other threads receive. */
static void threads(void)
{
    begin("MPI_THREAD_MULTIPLE");
    MPI_Comm comms[] = {comm_of(everyone, "first"), comm_of(everyone, "second")};
    pthread_t workers[COUNT_OF(comms)];
    for (int i = 0; i < COUNT_OF(comms); i++)
        pthread_create(&workers[i], NULL, swap_numbers, &comms[i]);
    for (int round = 0; round < 5; round++) {
        char tag[64];
        snprintf(tag, sizeof tag, "round %d", round);
        use_and_free(comm_of(everyone, tag));
    }
    for (int i = 0; i < COUNT_OF(comms); i++) {
        pthread_join(workers[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    end();
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"repeated", repeated},         {"from_groups", from_groups}, {"stale", stale},
        {"beside_world", beside_world}, {"early_end", early_end},     {"threads", threads},
        {"straggler", straggler},       {"too_late", too_late},       {"remapped", remapped}};
    for (int i = 0; argc == 2 && i < COUNT_OF(cases); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    fputs("name one case\n", stderr);
    return 2;
}
