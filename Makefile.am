ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include $(VERSION_CPPFLAGS) \
	$(MPI_CPPFLAGS) $(HWLOC_CFLAGS) $(PMIX_CFLAGS)
# Vectorized copies of structures that have just been written stall: see tern_copy_header.
AM_CFLAGS = -std=gnu11 -fvisibility=hidden -fno-plt -fno-tree-slp-vectorize -ftls-model=initial-exec -pthread \
	$(ARCH_CFLAGS) $(WARNING_CFLAGS)

# Open MPI unloads components one by one, so each has its own copy of the shared code.
COMPONENT_LDFLAGS = -module -avoid-version -shared -Wl,--as-needed
HOST_LIBS = $(MPI_LIBS) $(HWLOC_LIBS) $(PMIX_LIBS) -ldl

componentdir = $(libdir)/tern
component_LTLIBRARIES = mca_pml_tern.la mca_btl_tern_self.la mca_btl_tern_shm.la
dist_component_DATA = common/help-tern.txt
noinst_LTLIBRARIES = libcommon.la libbtl.la

noinst_HEADERS = \
	include/tern/btl.h include/tern/callbacks.h include/tern/contract.h \
	include/tern/doorbell.h include/tern/lock.h include/tern/receive.h

libcommon_la_SOURCES = \
	common/base.h common/clock.h common/copy.h common/fifo.h \
	common/ids.h common/memory.h common/threads.h \
	common/help.c common/help.h \
	common/params.c common/params.h \
	common/parse.c common/parse.h \
	common/pool.c common/pool.h \
	common/table.c common/table.h \
	common/topology.c common/topology.h \
	host/host.h host/open_mpi_4.c

libbtl_la_SOURCES = \
	btl/common/atomics.c btl/common/atomics.h \
	btl/common/btl.c btl/common/btl.h \
	btl/common/cache.c btl/common/cache.h \
	btl/common/pieces.c btl/common/rma.c btl/common/rma.h \
	btl/common/tickets.c btl/common/tickets.h
libbtl_la_LIBADD = libcommon.la

MATCH_FILES = \
	pml/match/chain.h \
	pml/match/cant_match.c pml/match/cant_match.h \
	pml/match/posted.c pml/match/posted.h \
	pml/match/reassembly.c pml/match/reassembly.h \
	pml/match/slabs.c pml/match/slabs.h \
	pml/match/unexpected.c pml/match/unexpected.h

mca_pml_tern_la_SOURCES = $(MATCH_FILES) \
	pml/calls.h pml/component.c pml/dump.c pml/probe.c pml/receive.c pml/send.c pml/wire.h \
	pml/buffer.c pml/buffer.h \
	pml/context.c pml/context.h \
	pml/peer.c pml/peer.h \
	pml/persistent.c pml/persistent.h \
	pml/request.c pml/request.h \
	pml/settings.c pml/settings.h \
	pml/transports.c pml/transports.h \
	pml/wait.c pml/wait.h pml/wait_calls.c \
	pml/protocol/arrival.c pml/protocol/assembly.c pml/protocol/batch.c \
	pml/protocol/packets.c pml/protocol/rdma.c \
	pml/protocol/handlers.c pml/protocol/handlers.h \
	pml/protocol/message.c pml/protocol/message.h \
	pml/protocol/receiver.c pml/protocol/receiver.h \
	pml/protocol/sender.c pml/protocol/sender.h \
	pml/protocol/task.c pml/protocol/task.h \
	pml/protocol/transfer.c pml/protocol/transfer.h
mca_pml_tern_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_pml_tern_la_LIBADD = libcommon.la $(HOST_LIBS)

mca_btl_tern_self_la_SOURCES = btl/self/self.c
mca_btl_tern_self_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_btl_tern_self_la_LIBADD = libbtl.la $(HOST_LIBS)

mca_btl_tern_shm_la_SOURCES = \
	btl/shm/cma.c btl/shm/component.c btl/shm/receive.c btl/shm/send.c btl/shm/shm.h \
	btl/shm/ring.h btl/shm/space.h btl/shm/streaming.h btl/shm/segment.c btl/shm/segment.h
mca_btl_tern_shm_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_btl_tern_shm_la_LIBADD = libbtl.la $(HOST_LIBS)

include btl/ofi/ofi.am
include cli/cli.am

# Open MPI would try to load libtool's archives as components.
install-data-hook:
	rm -f '$(DESTDIR)$(componentdir)'/*.la

uninstall-hook:
	rm -f '$(DESTDIR)$(componentdir)'/mca_*_tern*.so

# Each adds what `make test-programs` builds. scripts/check runs them.
check_PROGRAMS =
check_LTLIBRARIES =
EXTRA_DIST = autogen.sh
include test/unit/unit.am
include test/mpi/mpi.am
include test/faults/faults.am
include test/ofi/ofi.am
include test/nodes/nodes.am
include test/overlap/overlap.am

.PHONY: test-programs
test-programs: all $(check_PROGRAMS) $(check_LTLIBRARIES)
