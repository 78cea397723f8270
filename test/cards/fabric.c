/* The file that the processes of a job share: its lock, its blocks, and who is still alive. */
#include <ctype.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "test/cards/card.h"

enum { UNIT = 64 };
static const size_t file_size = (size_t)4 << 30; /* Most of it stays a hole. */

fabric_t *fabric;
process_t self;
size_t own_node;
static int file;

/* A rank may be killed while it holds the lock, so entries are written before they are counted. */
int fabric_lock(void)
{
    if (pthread_mutex_lock(&fabric->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&fabric->lock);
    return 0;
}

void fabric_unlock(const int *held)
{
    (void)held;
    pthread_mutex_unlock(&fabric->lock);
}

void *at(ref_t ref)
{
    return (char *)fabric + (size_t)ref * UNIT;
}

ref_t ref_of(const void *block)
{
    return ((const char *)block - (const char *)fabric) / UNIT;
}

static unsigned class_of(size_t size)
{
    unsigned class = 0;
    while ((size_t)UNIT << class < size)
        class += 1;
    return class;
}

/* Only its start is cleared, so that a long queue takes no memory before it is used. */
void *block_new(size_t size, size_t cleared)
{
    unsigned class = class_of(size);
    ref_t ref = fabric->free_blocks[class];
    if (ref) {
        fabric->free_blocks[class] = *(ref_t *)at(ref);
    } else {
        ref = fabric->unused;
        if (ref + ((size_t)1 << class) > file_size / UNIT)
            give_up("the shared file is full");
        fabric->unused += 1U << class;
    }
    return memset(at(ref), 0, cleared);
}

void block_free(void *block, size_t size)
{
    ref_t *first = &fabric->free_blocks[class_of(size)];
    *(ref_t *)block = *first;
    atomic_signal_fence(memory_order_release);
    *first = ref_of(block);
}

/* Each process locks one byte of the file until it dies. Its id alone could pass to a stranger,
 * whose memory would then be written. */
static struct flock sign_of_life(process_t process)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = process.serial, .l_len = 1};
}

bool is_alive(process_t process)
{
    struct flock sign = sign_of_life(process);
    return process.serial == self.serial ||
           (!fcntl(file, F_GETLK, &sign) && sign.l_type != F_UNLCK);
}

static void map_file(void)
{
    file = open(settings.fabric, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || flock(file, LOCK_EX) ||
        (!lseek(file, 0, SEEK_END) && ftruncate(file, (off_t)file_size)))
        give_up("CARD_fabric must name a file, and \"%s\" gives: %m", settings.fabric);
    fabric = mmap(NULL, file_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (fabric == MAP_FAILED)
        give_up("mmap: %m");
    madvise(fabric, file_size, MADV_DONTDUMP);
    madvise(fabric, file_size, MADV_RANDOM);
    if (!fabric->is_ready) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&fabric->lock, &kind);
        fabric->unused = sizeof *fabric / UNIT + 1;
        fabric->is_ready = true;
    }
    flock(file, LOCK_UN);
}

/* The digits that end a name are tried first, so that a test knows the addresses of its nodes. */
static size_t find_node(void)
{
    char name[sizeof *fabric->nodes] = "";
    if (*settings.node)
        snprintf(name, sizeof name, "%s", settings.node);
    else
        gethostname(name, sizeof name - 1);
    size_t digits = strlen(name);
    while (digits && isdigit((unsigned char)name[digits - 1]))
        digits--;
    for (size_t i = 0, first = strtoul(name + digits, NULL, 10); i < NODE_LIMIT; i++) {
        size_t node = (first + i) % NODE_LIMIT;
        if (!*fabric->nodes[node])
            memcpy(fabric->nodes[node], name, sizeof name);
        if (!strcmp(fabric->nodes[node], name))
            return node;
    }
    give_up("there are too many nodes");
}

void fabric_join(void)
{
    map_file();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    HOLD_FABRIC();
    self = (process_t){getpid(), ++fabric->serials};
    struct flock sign = sign_of_life(self);
    if (fcntl(file, F_SETLK, &sign))
        give_up("the shared file cannot be locked: %m");
    own_node = find_node();
}

__attribute__((destructor)) static void fabric_leave(void)
{
    if (!fabric || self.pid != getpid())
        return;
    {
        HOLD_FABRIC();
        timer_stop();
    }
    tallies_print();
}
