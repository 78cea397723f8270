/* A spawned child sends a lot and finalizes at once, while its parent is not yet receiving. */
#include "test/tcp/counted.h"

enum { MESSAGES = 1000, SIZE = 1000 };

static char *program;

static void send_all(MPI_Comm parent)
{
    char buffer[SIZE];
    for (int i = 0; i < MESSAGES; i++) {
        fill(buffer, SIZE, i);
        MPI_Send(buffer, SIZE, MPI_BYTE, 0, 0, parent);
    }
    /* Unlike MPI_Comm_disconnect, this does not wait for the parent. */
    MPI_Comm_free(&parent);
}

static void spawn_and_receive(void)
{
    MPI_Comm child;
    char buffer[SIZE];
    MPI_Comm_spawn(program, (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    int late = 0;
    sleep(1);
    for (int i = 0; i < MESSAGES; i++) {
        /* The child gets time to leave as soon as the parent's socket holds all that remains. */
        usleep(i < MESSAGES - 10 ? 1000 : 100000);
        late += !access("left", F_OK);
        MPI_Recv(buffer, SIZE, MPI_BYTE, 0, 0, child, MPI_STATUS_IGNORE);
        expect_filled(buffer, SIZE, i);
    }
    MPI_Comm_free(&child);
    print_sum("read_after_the_child_left", late);
    /* The end of a child that has said goodbye is no failure, also after the timeout. */
    int found;
    for (double end = MPI_Wtime() + 3; MPI_Wtime() < end; usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"spawn_and_receive", spawn_and_receive}, {0}};
    program = argv[0];
    if (argc < 2 || strcmp(argv[1], "child") != 0)
        return run_counted(argv, MPI_THREAD_SINGLE, cases);
    MPI_Comm parent;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    send_all(parent);
    MPI_Finalize();
    make_file("left");
    return 0;
}
