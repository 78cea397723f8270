/* libfabric, loaded only by a job that will use it: merely loading it costs a third of a second. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>
#include <rdma/fi_rma.h>

/* All its other calls are inline, and go through the objects that these make. */
typedef struct tern_libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_open) *open;
    __typeof__(fi_strerror) *strerror;
    __typeof__(fi_version) *version;
} tern_libfabric_t;

extern tern_libfabric_t tern_libfabric;

/* Returns null, or why it cannot be loaded. It stays, since its providers leave threads behind. */
const char *tern_libfabric_load(void);
