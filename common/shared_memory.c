/* Creates and attaches shared memory, through System V or a file. */
#include "common/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/host.h"

static size_t mapped_size(const tern_shared_name_t *name)
{
    return tern_round_up(name->size, sizeof name->token) + sizeof name->token;
}

static uint64_t *token_in(const tern_shared_name_t *name, void *memory)
{
    return (uint64_t *)((char *)memory + mapped_size(name)) - 1;
}

static const char *directory_of(tern_shared_kind_t kind)
{
    const char *session = opal_process_info.job_session_dir;
    return kind == TERN_SHARED_SESSION_FILE && session ? session : "/dev/shm";
}

static char *path_of(const tern_shared_name_t *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/tern.%016" PRIx64, directory_of(name->kind), name->token);
    return path;
}

static void *map_system_v(int id)
{
    void *memory = shmat(id, NULL, 0);
    return (intptr_t)memory == -1 ? NULL : memory;
}

static void *create_system_v(tern_shared_name_t *name)
{
    /* Until it is marked, a signal that ends this process would leave the segment's id behind. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    name->id = shmget(IPC_PRIVATE, mapped_size(name), S_IRUSR | S_IWUSR);
    void *memory = name->id < 0 ? NULL : map_system_v(name->id);
    int error = errno;
    if (name->id >= 0)
        shmctl(name->id, IPC_RMID, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return memory;
}

static void *attach_system_v(const tern_shared_name_t *name)
{
    struct shmid_ds status;
    if (shmctl(name->id, IPC_STAT, &status) != 0)
        return NULL;
    errno = EIDRM;
    return status.shm_segsz == mapped_size(name) ? map_system_v(name->id) : NULL;
}

static void *map_file(const tern_shared_name_t *name, int file)
{
    void *memory = mmap(NULL, mapped_size(name), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void *create_file(const tern_shared_name_t *name)
{
    char path[PATH_MAX];
    int file = open(path_of(name, path), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return NULL;
    tern_host_remove_at_end(path);
    /* A page that a full file system cannot supply later would be a bus error. */
    void *memory = posix_fallocate(file, 0, (off_t)mapped_size(name)) ? NULL : map_file(name, file);
    close(file);
    if (!memory)
        unlink(path);
    return memory;
}

static void *attach_file(const tern_shared_name_t *name)
{
    char path[PATH_MAX];
    int file = open(path_of(name, path), O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    void *memory = map_file(name, file);
    close(file);
    return memory;
}

void *tern_shared_create(tern_shared_name_t *name, size_t size)
{
    *name = (tern_shared_name_t){.size = size, .kind = TERN_SHARED_SYSTEM_V};
    if (getentropy(&name->token, sizeof name->token) != 0)
        return NULL;
    void *memory = create_system_v(name);
    int error = errno;
    /* A file would only use up the memory that System V has found lacking. */
    while (!memory && error != ENOMEM && ++name->kind < TERN_SHARED_KINDS)
        memory = create_file(name);
    if (memory)
        *token_in(name, memory) = name->token;
    errno = error;
    return memory;
}

/* In another IPC namespace the same id may stand for another segment of the same size. */
void *tern_shared_attach(const tern_shared_name_t *name)
{
    void *memory = name->kind == TERN_SHARED_SYSTEM_V ? attach_system_v(name) : attach_file(name);
    if (!memory || *token_in(name, memory) == name->token)
        return memory;
    tern_shared_detach(name, memory);
    errno = EIDRM;
    return NULL;
}

void tern_shared_detach(const tern_shared_name_t *name, void *memory)
{
    if (name->kind == TERN_SHARED_SYSTEM_V)
        shmdt(memory);
    else
        munmap(memory, mapped_size(name));
}

void tern_shared_unlink(const tern_shared_name_t *name)
{
    char path[PATH_MAX];
    if (name->kind != TERN_SHARED_SYSTEM_V)
        unlink(path_of(name, path));
}

uint64_t tern_namespace_id(const char *kind)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/self/ns/%s", kind);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t tern_shared_scope(void)
{
    uint64_t scope = tern_namespace_id("ipc");
    for (tern_shared_kind_t kind = TERN_SHARED_DEV_SHM; scope && kind < TERN_SHARED_KINDS; kind++) {
        struct stat status = {0};
        stat(directory_of(kind), &status);
        scope = tern_mix(tern_mix(tern_mix(scope) + status.st_dev) + status.st_ino);
    }
    return scope;
}
