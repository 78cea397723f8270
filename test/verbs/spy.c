/* Preloaded, prints the service level that is asked of the device. rxe does not keep it, so
 * ibv_query_qp cannot show it there. */
#include <dlfcn.h>
#pragma GCC visibility push(default)
#include <infiniband/verbs.h>
#pragma GCC visibility pop
#include <stdio.h>

static void *real(const char *name)
{
    return dlsym(dlopen("libibverbs.so.1", RTLD_NOW), name);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (attr_mask & IBV_QP_AV)
        fprintf(stderr, "spy: queue pair at level %u\n", attr->ah_attr.sl);
    return ((__typeof__(ibv_modify_qp) *)real("ibv_modify_qp"))(qp, attr, attr_mask);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    fprintf(stderr, "spy: address handle at level %u\n", attr->sl);
    return ((__typeof__(ibv_create_ah) *)real("ibv_create_ah"))(pd, attr);
}
