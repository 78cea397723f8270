/* Writes to itself through the strict provider, and breaks the rule that its argument names. */
#include <pthread.h>

#include "test/ofi/strict.h"

static const char *offence;
static struct fid_cq *cq;

static bool commits(const char *name)
{
    return strcmp(offence, name) == 0;
}

static void *poll_for_ever(void *unused)
{
    while (fi_cq_read(cq, NULL, 0) == -FI_EAGAIN)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    offence = argc > 1 ? argv[1] : "";
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = commits("mode") ? FI_CONTEXT : FI_CONTEXT2;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_ep *ep;
    struct fid_mr *mr;
    struct fi_cq_attr queue = {.size = commits("overrun") ? 1 : 2, .format = FI_CQ_FORMAT_DATA};
    static char memory[256];
    name_t name;
    fi_addr_t self;
    uint64_t access = FI_WRITE | (commits("rights") ? 0 : FI_REMOTE_WRITE);
    if (fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info) ||
        fi_fabric(info->fabric_attr, &fabric, NULL) || fi_domain(fabric, info, &domain, NULL) ||
        fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL) ||
        fi_cq_open(domain, &queue, &cq, NULL) || fi_endpoint(domain, info, &ep, NULL) ||
        fi_ep_bind(ep, &av->fid, 0) || fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV) ||
        fi_enable(ep) || fi_getname(&ep->fid, &name, &(size_t){sizeof name}) ||
        fi_av_insert(av, &name, 1, &self, 0, NULL) != 1 ||
        fi_mr_reg(domain, memory, sizeof memory, access, 0, commits("key") ? 256 : 1, 0, &mr,
                  NULL) ||
        fi_mr_bind(mr, &ep->fid, 0) || (!commits("enable") && fi_mr_enable(mr)))
        return 1;

    struct fi_context2 context;
    size_t size = commits("size") ? 65 : 64;
    void *descriptor = commits("descriptor") ? NULL : fi_mr_desc(mr);
    struct fi_rma_iov remote = {commits("address") ? (uintptr_t)memory : 128, size, fi_mr_key(mr)};
    struct fi_msg_rma message = {.msg_iov = &(struct iovec){memory, size},
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = self,
                                 .rma_iov = &remote,
                                 .rma_iov_count = 1,
                                 .context = &context};
    uint64_t flags = FI_REMOTE_CQ_DATA | (commits("inject") ? FI_INJECT : 0);
    if (fi_writemsg(ep, &message, flags) || (commits("reuse") && fi_writemsg(ep, &message, flags)))
        return 1;
    if (commits("scratch"))
        context.internal[7] = NULL;
    if (commits("buffer"))
        memory[0]++;
    if (commits("close"))
        fi_close(&mr->fid);
    pthread_t thread;
    if (commits("threads") && !pthread_create(&thread, NULL, poll_for_ever, NULL))
        poll_for_ever(NULL);

    /* The write leaves in the first poll, and lands in the second. */
    struct fi_cq_data_entry entries[2];
    fi_cq_read(cq, NULL, 0);
    return fi_cq_read(cq, entries, 2) != 2;
}
