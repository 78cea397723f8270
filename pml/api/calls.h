/* The members of the PML's module that MPI's point-to-point calls reach. */
#pragma once

#include "pml/engine/completion.h"

typedef struct tern_send {
    const void *address;
    size_t count;
    ompi_datatype_t *datatype;
    ompi_communicator_t *comm;
    int destination, tag;
    mca_pml_base_send_mode_t mode;
    bool is_copy;                        /* the address is from malloc, and goes with the send */
    const tern_device_address_t *device; /* null in host memory */
} tern_send_t;

/* send.c */
int tern_send(const void *address, size_t count, ompi_datatype_t *datatype, int destination,
              int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm);
int tern_isend(const void *address, size_t count, ompi_datatype_t *datatype, int destination,
               int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
               ompi_request_t **handle);

/* Starts a send that will complete `handle`. `*started` is null if it needed no request. */
int tern_send_for(ompi_request_t *handle, const void *address, size_t count,
                  ompi_datatype_t *datatype, int destination, int tag,
                  mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                  tern_request_t **started);

/* These three do the same for a buffer in device memory. */
int tern_send_from_device(tern_send_t send);
int tern_isend_from_device(tern_send_t send, ompi_request_t **handle);
int tern_send_from_device_for(ompi_request_t *handle, tern_send_t send, tern_request_t **started);

/* receive.c */
int tern_recv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
              ompi_communicator_t *comm, ompi_status_public_t *status);
int tern_irecv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
               ompi_communicator_t *comm, ompi_request_t **handle);
int tern_mrecv(void *address, size_t count, ompi_datatype_t *datatype, ompi_message_t **message,
               ompi_status_public_t *status);
int tern_imrecv(void *address, size_t count, ompi_datatype_t *datatype, ompi_message_t **message,
                ompi_request_t **handle);
void tern_receive_for(ompi_request_t *handle, void *address, size_t count,
                      ompi_datatype_t *datatype, int source, int tag, ompi_communicator_t *comm,
                      tern_request_t **started);

/* For a buffer in device memory, the first makes a request and one of the others starts it. */
tern_request_t *tern_receive_new_on_device(void *address, size_t count, ompi_datatype_t *datatype,
                                           ompi_communicator_t *comm,
                                           const tern_device_address_t *found);
int tern_recv_with(tern_request_t *request, int source, int tag, ompi_status_public_t *status);
int tern_irecv_with(tern_request_t *request, int source, int tag, ompi_request_t **handle);
int tern_mrecv_with(tern_request_t *request, ompi_message_t **message,
                    ompi_status_public_t *status);
int tern_imrecv_with(tern_request_t *request, ompi_message_t **message, ompi_request_t **handle);
void tern_receive_with(tern_request_t *request, ompi_request_t *handle, int source, int tag);

/* device_calls.c: sets the members that take a buffer. */
void tern_buffer_calls_choose(mca_pml_base_module_t *module);

/* probe.c */
int tern_iprobe(int source, int tag, ompi_communicator_t *comm, int *found,
                ompi_status_public_t *status);
int tern_probe(int source, int tag, ompi_communicator_t *comm, ompi_status_public_t *status);
int tern_improbe(int source, int tag, ompi_communicator_t *comm, int *found,
                 ompi_message_t **message, ompi_status_public_t *status);
int tern_mprobe(int source, int tag, ompi_communicator_t *comm, ompi_message_t **message,
                ompi_status_public_t *status);

/* progress.c */
extern const tern_callback_table_t tern_callbacks;
int tern_progress(void); /* it never sleeps */

/* wait_calls.c: these bring MPI_Wait, MPI_Test and their relatives into tern's wait loop. */
void tern_wait_calls_install(void);
void tern_wait_calls_remove(void);

/* timed_calls.c */
void tern_timed_calls_install(void);
void tern_timed_calls_remove(void);
