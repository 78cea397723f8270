/* Open MPI's internal headers, and a name for each thing that differs between its releases. */
#pragma once

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/bml/base/base.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "ompi/mca/pml/base/pml_base_request.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/message/message.h"
#include "ompi/op/op.h"
#include "ompi/proc/proc.h"
#include "ompi/request/request.h"
#include "ompi/win/win.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/mca/base/mca_base_pvar.h"
#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/btl.h"
#include "opal/mca/hwloc/base/base.h"
#include "opal/mca/rcache/base/base.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/argv.h"

#include "tern/callbacks.h"
#include "util/base.h"
#include "util/digest.h"

#if OMPI_MAJOR_VERSION == 4 && OMPI_MINOR_VERSION == 1
#define TERN_HOST_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#define TERN_HOST_BTL_VERSION MCA_BTL_BASE_VERSION_3_1_0
#define TERN_HOST_BTL_REMOTE_COMPLETION 0
#define TERN_HOST_BTL_NEWS_OF_DEVICE MCA_BTL_ERROR_FLAGS_ADD_CUDA_IPC
#define TERN_HOST_COMM_INDEX c_contextid
#define TERN_HOST_CONVERTOR_ON_DEVICE CONVERTOR_CUDA
#define TERN_HOST_CONVERTOR_SKIP_CHECK CONVERTOR_SKIP_CUDA_INIT
#elif (OMPI_MAJOR_VERSION == 5 || OMPI_MAJOR_VERSION == 6) && OMPI_MINOR_VERSION == 0
#define TERN_HOST_PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#define TERN_HOST_BTL_VERSION MCA_BTL_BASE_VERSION_3_3_0
#define TERN_HOST_BTL_REMOTE_COMPLETION MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION
#define TERN_HOST_BTL_NEWS_OF_DEVICE MCA_BTL_ERROR_FLAGS_ADD_ACCELERATOR_IPC
#define TERN_HOST_COMM_INDEX c_index
#define TERN_HOST_CONVERTOR_ON_DEVICE CONVERTOR_ACCELERATOR
#define TERN_HOST_CONVERTOR_SKIP_CHECK CONVERTOR_SKIP_ACCELERATOR_INIT
#else
#error "tern needs Open MPI 4.1, 5.0 or 6.0"
#endif

/* One-sided calls have large counts from 6.0. */
#if OMPI_MAJOR_VERSION >= 6
#define TERN_HOST_OSC_VERSION OMPI_OSC_BASE_VERSION_4_0_0
typedef size_t tern_host_osc_count_t;
typedef ptrdiff_t tern_host_osc_unit_t;
#else
#define TERN_HOST_OSC_VERSION OMPI_OSC_BASE_VERSION_3_0_0
typedef int tern_host_osc_count_t;
typedef int tern_host_osc_unit_t;
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the name initializes an array
#define TERN_HOST_COMPONENT(name)                                                                  \
    .mca_component_name = name, .mca_component_major_version = TERN_VERSION_MAJOR,                 \
    .mca_component_minor_version = TERN_VERSION_MINOR,                                             \
    .mca_component_release_version = TERN_VERSION_RELEASE
// NOLINTEND(bugprone-macro-parentheses)
#define TERN_HOST_PML(name) TERN_HOST_PML_VERSION, TERN_HOST_COMPONENT(name)
#define TERN_HOST_BTL(name) TERN_HOST_BTL_VERSION, TERN_HOST_COMPONENT(name)

/* Ends the whole job. */
_Noreturn void tern_host_exit(int status);

bool tern_host_is_starting(void);
bool tern_host_is_finalizing(void);

/* Has the launcher remove the file when this process has ended, in whatever way. */
void tern_host_remove_at_end(char *path);

/* Sets the parameter opal_abort_delay to zero if it has this value. */
void tern_host_forget_abort_delay(int unwanted);

/* Returns null if the host cannot find it. */
hwloc_topology_t tern_host_topology(void);

/* A job may ask for these, and tern lacks them. */

bool tern_host_wants_fault_tolerance(void);
bool tern_host_wants_vprotocol(void);

/* The PML's life */

/* Names the transport to a rank. */
typedef const char *(*tern_host_route_t)(ompi_communicator_t *comm, int rank);

/* Adds the members and flags that only this release has. */
void tern_host_complete_pml(mca_pml_base_module_t *module, tern_host_route_t route);

/* With sessions, MPI may outlive its predefined communicators. */
#define TERN_HOST_HAS_SESSIONS (OMPI_MAJOR_VERSION >= 5)

/* Where MPI can end without MPI_Finalize, has the job's ranks meet before anything is taken down,
 * and then calls `afterwards`. It is for pml_enable. */
void tern_host_fence_at_end(void (*afterwards)(void));

/* Enters the fence with which MPI_Finalize begins, and does not wait for it. */
void tern_host_enter_final_fence(void);

/* Has the host call the first as MPI_Init ends, and the second as MPI_Finalize begins. */
void tern_host_frame_application(void (*begin)(void), void (*end)(void));

/* Where MPI can begin again, keeps the last session from spoiling this one. It is for pml_init. */
void tern_host_begin_session(void);

/* Keeps the job away from what would hang in this release. It is for pml_enable. */
void tern_host_avoid_faults(void);

/* Processes */

static inline opal_proc_t *tern_host_self(void)
{
    return opal_proc_local_get();
}

/* Returns null unless the process is of this job, or has been introduced to this one. */
ompi_proc_t *tern_host_proc_named(opal_process_name_t name);

/* Returns its rank in its own MPI_COMM_WORLD. */
static inline int tern_host_rank(const opal_proc_t *proc)
{
    return (int)proc->proc_name.vpid;
}

/* Returns a process's name as one word, which sorts by job and then by rank. */
static inline uint64_t tern_host_key_of(opal_process_name_t name)
{
    return (uint64_t)name.jobid << 32 | name.vpid;
}

static inline opal_process_name_t tern_host_name_of(uint64_t key)
{
    return (opal_process_name_t){.jobid = key >> 32, .vpid = (uint32_t)key};
}

static inline opal_process_name_t tern_host_name_of_rank(size_t rank)
{
    return (opal_process_name_t){.jobid = tern_host_self()->proc_name.jobid, .vpid = rank};
}

/* Returns the name of its node, for use in a message. Four results are valid at a time. */
const char *tern_host_name(const opal_proc_t *proc);

size_t tern_host_job_size(void);

/* Counts this job's processes on this node. */
size_t tern_host_local_count(void);
size_t tern_host_local_rank(void);
bool tern_host_is_neighbour(const opal_proc_t *proc);
bool tern_host_is_on_node(const opal_proc_t *proc);
bool tern_host_job_spans_nodes(void);

/* Tells whether the parameter btl lists this component, as against merely not excluding it. */
bool tern_host_btl_is_named(const char *name);

/* Publish through PMIx in a component's init, with a size of zero if there is nothing to say: PMIx
 * 5 waits for ever for what a peer has not published. A single byte counts as none. */
void tern_host_publish(const mca_base_component_t *component, bool beyond_node, const void *data,
                       size_t size);

/* Returns what `proc` published, for the caller to free, or null. */
void *tern_host_lookup(const mca_base_component_t *component, const opal_proc_t *proc,
                       size_t *size);

/* Communicators */

/* It is the same on every member, unless the communicator has an extended id. */
static inline uint32_t tern_host_context_id(const ompi_communicator_t *comm)
{
    return comm->TERN_HOST_COMM_INDEX;
}

typedef struct tern_extended_id {
    uint64_t base, sub;
} tern_extended_id_t;

/* Only a communicator that was made from groups has one. */
bool tern_host_extended_id(const ompi_communicator_t *comm, tern_extended_id_t *id);

/* It is the same on every member, and another for other members. */
tern_digest_t tern_host_membership(ompi_communicator_t *comm);

TERN_INLINE bool tern_host_is_nonblocking_collective(int tag)
{
    return tag <= MCA_COLL_BASE_TAG_NONBLOCKING_BASE && tag >= MCA_COLL_BASE_TAG_NONBLOCKING_END;
}

/* Buffered sends. The first takes room from the attached buffer that serves `comm`, or polls and
 * returns null. */

#if OMPI_MAJOR_VERSION >= 6
void *tern_host_bsend_alloc(ompi_communicator_t *comm, size_t size);
void tern_host_bsend_free(void *copy);
#else
static inline void *tern_host_bsend_alloc(ompi_communicator_t *comm, size_t size)
{
    (void)comm;
    return mca_pml_base_bsend_request_alloc_buf(size);
}

static inline void tern_host_bsend_free(void *copy)
{
    mca_pml_base_bsend_request_free(copy);
}
#endif

/* Windows */

/* Tells whether the parameter osc names components to use, and none that is known to lose data. */
bool tern_host_osc_is_chosen(void);

/* MPI_Win_allocate aligns its memory to this power of two. */
size_t tern_host_window_alignment(opal_info_t *info);

/* Through these the application can wait for a peer with no call that reaches the PML. */
bool tern_host_has_windows_or_files(void);

/* Packets */

/* Tells whether a BTL's error means that the same call may succeed later. */
static inline bool tern_host_lacks_room(int result)
{
    return result == OPAL_ERR_OUT_OF_RESOURCE || result == OPAL_ERR_TEMP_OUT_OF_RESOURCE;
}

/* Has stock BTLs hand packets with this tag to `handler`, as const receive descriptors. */
int tern_host_register_tag(uint8_t tag, tern_handler_t handler);

/* Hands a packet to whichever stock component has registered its tag. Returns false if none has. */
bool tern_host_deliver(const tern_receive_descriptor_t *arrival);
