#include "btl/shm/segment.h"

#include <errno.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/stat.h>

static uint64_t namespace_id(const char *link)
{
    struct stat status;
    return stat(link, &status) == 0 ? status.st_ino : 0;
}

size_t tern_segment_size(const tern_shm_address_t *address)
{
    return sizeof(tern_segment_header_t) + address->ring_count * sizeof(tern_ring_t) +
           (size_t)address->bulk_lines * TERN_CACHE_LINE + TERN_SHM_MAX_PACKET;
}

static tern_segment_header_t *map(int id)
{
    void *memory = shmat(id, NULL, 0);
    return (intptr_t)memory == -1 ? NULL : memory;
}

tern_segment_header_t *tern_segment_create(tern_shm_address_t *address)
{
    address->layout = TERN_SHM_LAYOUT;
    address->pid = getpid();
    address->ipc_namespace = namespace_id("/proc/self/ns/ipc");
    address->pid_namespace = namespace_id("/proc/self/ns/pid");

    /* Until it is marked, a signal that ends this process would leave the segment's id behind. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    address->segment_id = shmget(IPC_PRIVATE, tern_segment_size(address), S_IRUSR | S_IWUSR);
    tern_segment_header_t *segment = address->segment_id < 0 ? NULL : map(address->segment_id);
    int error = errno;
    if (address->segment_id >= 0)
        shmctl(address->segment_id, IPC_RMID, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return segment;
}

tern_segment_header_t *tern_segment_attach(const tern_shm_address_t *address)
{
    struct shmid_ds status;
    if (shmctl(address->segment_id, IPC_STAT, &status) != 0)
        return NULL;
    if (status.shm_segsz != tern_segment_size(address)) {
        errno = EIDRM;
        return NULL;
    }
    return map(address->segment_id);
}

void tern_segment_detach(tern_segment_header_t *segment)
{
    shmdt(segment);
}
