/* The members of the PML's module that MPI's point-to-point calls reach. */
#pragma once

#include "pml/engine/completion.h"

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
