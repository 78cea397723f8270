/* Lets a wait sleep on the wait objects of the rails' completion queues. */
#include <sys/epoll.h>
#include <unistd.h>

#include "btl/ofi/ofi.h"

int tern_ofi_join_wait_objects(const tern_ofi_rail_t *rails, size_t count)
{
    int all = epoll_create1(EPOLL_CLOEXEC);
    for (size_t i = 0; i < count && all >= 0; i++) {
        int own;
        if (!rails[i].has_wait_object || fi_control(&rails[i].completions->fid, FI_GETWAIT, &own) ||
            epoll_ctl(all, EPOLL_CTL_ADD, own, &(struct epoll_event){.events = EPOLLIN})) {
            close(all);
            all = -1;
        }
    }
    return all;
}

bool tern_ofi_rail_arm(tern_ofi_rail_t *rail)
{
    struct fid *queue = &rail->completions->fid;
    tern_lock(&rail->lock);
    tern_ofi_watch_soon(rail);
    bool is_armed = fi_trywait(rail->fabric, &queue, 1) == FI_SUCCESS;
    tern_unlock(&rail->lock);
    return is_armed;
}
