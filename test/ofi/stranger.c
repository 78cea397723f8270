/* Rank 0 gets packets from an endpoint that is not of its job, as it would from another job that
 * holds a stale address. It opens that endpoint itself, on tcp;ofi_rxm. */
#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "test/support/harness.h"

/* Only tern's endpoint listens in this process. */
static struct sockaddr_in address_of_tern(void)
{
    for (int file = 0; file < 1024; file++) {
        struct sockaddr_in address = {0};
        int listens = 0;
        getsockopt(file, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        if (listens && !getsockname(file, (void *)&address, &(socklen_t){sizeof address}) &&
            address.sin_family == AF_INET)
            return address;
    }
    fail(__FILE__, __LINE__, "a listening socket", "tern has none");
}

static struct fid_ep *open_stranger(struct sockaddr_in to, fi_addr_t *target, struct fid_cq **queue)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->addr_format = FI_SOCKADDR_IN;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_ep *endpoint;
    EXPECT(!fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info) &&
               !fi_fabric(info->fabric_attr, &fabric, NULL) &&
               !fi_domain(fabric, info, &domain, NULL) &&
               !fi_av_open(domain, &(struct fi_av_attr){0}, &addresses, NULL) &&
               !fi_cq_open(domain, &(struct fi_cq_attr){0}, queue, NULL) &&
               !fi_endpoint(domain, info, &endpoint, NULL) &&
               !fi_ep_bind(endpoint, &addresses->fid, 0) &&
               !fi_ep_bind(endpoint, &(*queue)->fid, FI_SEND | FI_RECV) && !fi_enable(endpoint) &&
               fi_av_insert(addresses, &to, 1, target, 0, NULL) == 1,
           "an endpoint");
    return endpoint;
}

static void send_strays(void)
{
    static const size_t sizes[] = {1, 15, 16, 64};
    counter_t strays = counter_open("btl_tern_ofi_strays");
    fi_addr_t target;
    struct fid_cq *queue;
    struct fid_ep *stranger = open_stranger(address_of_tern(), &target, &queue);
    char packet[64];
    fill(packet, sizeof packet, 1);
    for (size_t sent = 0, all = sizeof sizes / sizeof *sizes; counter_read(strays) < all;) {
        if (sent < all && !fi_inject(stranger, packet, sizes[sent], target))
            sent++;
        fi_cq_read(queue, NULL, 0);
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        EXPECT(!found, "no message");
    }
    fi_close(&stranger->fid);
}

static void job_goes_on(void)
{
    int value = 0;
    if (rank == 0) {
        send_strays();
        value = 7;
    }
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    EXPECT(value == 7, "%d", value);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"job_goes_on", job_goes_on}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
