/* A link with a delay, for kernels that have no netem.
 *
 *   delay_line MICROSECONDS NAME OTHER_NAME
 *
 * It makes two TAP devices, and hands each frame from one to the other after so long. It returns
 * when they exist, and a child does the work. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { FRAMES = 1024, FRAME_SIZE = 66 << 10 };

typedef struct frame {
    int64_t due;
    int device;
    ssize_t length;
    char bytes[FRAME_SIZE];
} frame_t;

/* Both directions share one queue, since all frames wait equally long. */
static frame_t frames[FRAMES];
static size_t first, end;

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* With the offloads, a frame holds up to 64 KiB and needs no checksum, as on a veth pair. */
static int open_tap(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (device < 0 || ioctl(device, TUNSETIFF, &request) ||
        ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6)) {
        perror("delay_line: /dev/net/tun");
        exit(1);
    }
    return device;
}

static void take_frames(int source, int target, int64_t delay_ns)
{
    for (; end - first < FRAMES; end++) {
        frame_t *frame = &frames[end % FRAMES];
        frame->length = read(source, frame->bytes, FRAME_SIZE);
        if (frame->length <= 0)
            return;
        frame->device = target;
        frame->due = now_ns() + delay_ns;
    }
}

static _Noreturn void relay(int one, int other, int64_t delay_ns)
{
    struct pollfd devices[] = {{one, POLLIN, 0}, {other, POLLIN, 0}};
    for (;;) {
        take_frames(one, other, delay_ns);
        take_frames(other, one, delay_ns);
        frame_t *frame = &frames[first % FRAMES];
        int64_t left = first == end ? 1000000000 : frame->due - now_ns();
        if (left > 0) {
            struct timespec span = {left / 1000000000, left % 1000000000};
            ppoll(devices, end - first < FRAMES ? 2 : 0, &span, NULL);
            continue;
        }
        /* A device that is not yet up refuses the frame, which is then lost as on any link. */
        ssize_t written = write(frame->device, frame->bytes, frame->length);
        (void)written;
        first++;
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: delay_line MICROSECONDS NAME OTHER_NAME\n");
        return 2;
    }
    int one = open_tap(argv[2]), other = open_tap(argv[3]);
    pid_t child = fork();
    if (child)
        return child < 0;
    prctl(PR_SET_TIMERSLACK, 1);
    relay(one, other, 1000 * strtol(argv[1], NULL, 10));
}
