/* Rank 1 falls silent: for good, or only for a while. The cluster's ON_READY does the harm. */
#include <signal.h>

#include "test/tcp/counted.h"

enum { MESSAGES = 256, SIZE = 16 << 10 };

/* Far more than the sockets hold, and little enough for the receiver's budget. */
static void flood(void)
{
    for (int i = 0; i <= MESSAGES; i++)
        (rank ? receive_filled : send_filled)(1 - rank, i < MESSAGES ? SIZE : 4 << 20, i);
}

static void endless_traffic(void)
{
    for (int round = 0;; round++) {
        exchange(1 - rank, 1 - rank, round % 2 ? 1 << 20 : 8, 0);
        if (round == 10 && rank == 0)
            make_file("ready");
    }
}

static void endless_wait(void)
{
    /* The last acknowledgements get through, so that nothing is outstanding. */
    usleep(300000);
    if (rank == 0)
        make_file("ready");
    receive_filled(1 - rank, 8, 0);
}

/* Rank 1 makes no MPI call until ON_READY has ended, which finds its process id in "ready". */
static void flood_of_absent_peer(void)
{
    if (rank == 1) {
        publish("ready", getpid());
        await_file("go");
    } else {
        await_file("flood");
    }
    flood();
}

static void flood_of_lost_peer(void)
{
    if (rank == 0) {
        flood();
        return;
    }
    make_file("ready");
    sleep(60);
}

/* The sender is stopped once its thread has begun to connect. */
static void stop_after_send(void)
{
    if (rank == 0) {
        receive_filled(1, 8, 0);
    } else {
        send_filled(0, 8, 0);
        usleep(100000);
        publish("ready", getpid());
        raise(SIGSTOP);
    }
    flood();
}

static void death(void)
{
    if (rank == 1) {
        make_file("dying");
        raise(SIGKILL);
    }
    await_file("dying");
    usleep(100000);
}

static void send_and_finalize(void)
{
    (rank ? receive_filled : send_filled)(1 - rank, 8, 0);
    exit(MPI_Finalize());
}

static void wait_for_peer(void)
{
    receive_filled(1 - rank, 8, 0);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"contact", contact},
                                        {"endless_traffic", endless_traffic},
                                        {"endless_wait", endless_wait},
                                        {"flood_of_absent_peer", flood_of_absent_peer},
                                        {"flood_of_lost_peer", flood_of_lost_peer},
                                        {"stop_after_send", stop_after_send},
                                        {"death", death},
                                        {"flood", flood},
                                        {"send_and_finalize", send_and_finalize},
                                        {"wait_for_peer", wait_for_peer},
                                        {0}};
    (void)argc;
    return run_counted(argv, MPI_THREAD_SINGLE, cases);
}
