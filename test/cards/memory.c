/* Protection domains, registered memory, and copies to and from it. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "test/cards/card.h"

#undef ibv_reg_mr

static size_t registered;

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    domain_t *domain = zeroed(sizeof *domain);
    HOLD_FABRIC();
    domain->verbs = (struct ibv_pd){.context = context, .handle = ++fabric->serials};
    ((context_t *)context)->children++;
    return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    {
        HOLD_FABRIC();
        RULE(!((domain_t *)pd)->children, "a protection domain is freed while it is in use");
        CONTEXT_OF(pd)->children--;
    }
    free(pd);
    return 0;
}

static size_t size_in_pages(const void *base, size_t size)
{
    size_t page = (size_t)getpagesize();
    return ((uintptr_t)base % page + size + page - 1) / page * page;
}

/* This faults the pages in with the rights that pinning needs. Open MPI hooks madvise itself. */
static bool can_pin(const char *base, size_t size, unsigned access)
{
    int advice = access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if (!syscall(SYS_madvise, base - (uintptr_t)base % (size_t)getpagesize(),
                 size_in_pages(base, size), advice))
        return true;
    if (syscall(SYS_madvise, NULL, 0, advice))
        give_up("it needs Linux 5.14");
    return false;
}

/* No two cards give the same key, so that one which is taken to the wrong card always fails. */
static uint32_t add_region(region_t wanted)
{
    uint32_t index = fabric->free_region ? fabric->free_region : ++fabric->region_count;
    if (index >= REGION_LIMIT)
        give_up("there are too many regions");
    region_t *region = &fabric->regions[index];
    fabric->free_region = region->next_free;
    wanted.uses = region->uses + 1;
    wanted.key = wanted.uses * REGION_LIMIT + index;
    *region = wanted;
    return region->key;
}

/* Returns an error number. */
static int register_region(struct ibv_mr *mr, uint64_t iova, unsigned access)
{
    RULE(access & IBV_ACCESS_LOCAL_WRITE ||
             !(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)),
         "a region is writable remotely but not locally");
    int error = !mr->length ? EINVAL : can_pin(mr->addr, mr->length, access) ? 0 : EFAULT;
    size_t size = size_in_pages(mr->addr, mr->length);
    context_t *context = CONTEXT_OF(mr);
    HOLD_FABRIC();
    if (!error && (size > settings.max_registered - registered ||
                   !resource_take(context, MRS, profile.max_mr)))
        error = ENOMEM;
    if (error) {
        tally.failed_registrations++;
        return error;
    }
    mr->lkey = mr->rkey = add_region((region_t){.domain = mr->pd->handle,
                                                .access = access,
                                                .base = (uintptr_t)mr->addr,
                                                .iova = iova,
                                                .size = mr->length});
    ((domain_t *)mr->pd)->children++;
    raise_peak(&tally.peak_registered, registered += size);
    tally.registrations++;
    tally.relaxed_registrations += (access & IBV_ACCESS_RELAXED_ORDERING) != 0;
    tally.registered_bytes[context->card] += mr->length;
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    struct ibv_mr *mr = zeroed(sizeof *mr);
    *mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length};
    int error = register_region(mr, iova, access);
    if (!error)
        return mr;
    free(mr);
    return refuse(error);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    {
        HOLD_FABRIC();
        region_t *region = region_with(mr->lkey);
        RULE(region, "a region is deregistered twice");
        region->key = 0;
        region->next_free = fabric->free_region;
        fabric->free_region = region - fabric->regions;
        registered -= size_in_pages(mr->addr, mr->length);
        resource_return(CONTEXT_OF(mr), MRS);
        ((domain_t *)mr->pd)->children--;
    }
    free(mr);
    return 0;
}

region_t *region_with(uint32_t key)
{
    region_t *region = &fabric->regions[key % REGION_LIMIT];
    return key && region->key == key ? region : NULL;
}

/* Returns the address in the owner's memory, or null if the key does not allow the access. */
void *region_find(uint32_t domain, struct ibv_sge piece, unsigned access)
{
    const region_t *region = region_with(piece.lkey);
    if (!region || region->domain != domain || access & ~region->access)
        return NULL;
    uint64_t offset = piece.addr - region->iova;
    if (offset > region->size || piece.length > region->size - offset)
        return NULL;
    return (void *)(uintptr_t)(region->base + offset); // NOLINT(performance-no-int-to-ptr)
}

span_t span_of(uint32_t domain, const struct ibv_sge *pieces, int count, unsigned access)
{
    span_t span = {.count = count};
    for (int i = 0; i < count; i++) {
        /* The standard reads a length of 0 as 2 GiB, and some cards do. */
        RULE(pieces[i].length, "a scatter/gather entry is empty");
        span.pieces[i] = (struct iovec){region_find(domain, pieces[i], access), pieces[i].length};
        RULE(span.pieces[i].iov_base,
             "a local key is stale, of another domain, or does not allow this access");
        span.size += pieces[i].length;
    }
    return span;
}

span_t span_at(void *base, size_t size)
{
    return (span_t){.pieces = {{base, size}}, .count = 1, .size = size};
}

static void span_skip(span_t *span, size_t size)
{
    span->size -= size;
    for (struct iovec *piece = span->pieces; size; piece++) {
        size_t part = size < piece->iov_len ? size : piece->iov_len;
        *piece = (struct iovec){(char *)piece->iov_base + part, piece->iov_len - part};
        size -= part;
    }
}

/* Returns false if the target has died. One call moves a little less than 2 GiB. */
static bool copy(__typeof__(process_vm_readv) *call, const endpoint_t *target, span_t local,
                 span_t remote)
{
    pid_t pid = ((user_t *)at(target->user))->process.pid;
    while (local.size) {
        ssize_t moved = call(pid, local.pieces, local.count, remote.pieces, remote.count, 0);
        if (moved < 0 && errno == ESRCH)
            return false;
        RULE(moved >= 0 || errno != EFAULT, "registered memory is used after it was unmapped");
        if (moved <= 0)
            give_up("the memory of process %d cannot be reached: %m", pid);
        span_skip(&local, moved);
        span_skip(&remote, moved);
    }
    return true;
}

bool span_write(const endpoint_t *target, const span_t *local, const span_t *remote)
{
    return copy(process_vm_writev, target, *local, *remote);
}

bool span_read(const endpoint_t *target, const span_t *local, const span_t *remote)
{
    return copy(process_vm_readv, target, *local, *remote);
}

void span_gather(const span_t *span, char *bytes)
{
    for (size_t i = 0; i < span->count; i++)
        bytes = mempcpy(bytes, span->pieces[i].iov_base, span->pieces[i].iov_len);
}

void span_scatter(const span_t *span, const char *bytes)
{
    for (size_t i = 0; i < span->count; bytes += span->pieces[i++].iov_len)
        memcpy(span->pieces[i].iov_base, bytes, span->pieces[i].iov_len);
}
