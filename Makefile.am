ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include $(VERSION_CPPFLAGS) \
	$(MPI_CPPFLAGS) -idirafter $(srcdir)/host/missing $(HWLOC_CFLAGS) $(PMIX_CFLAGS)
# Vectorized copies of structures that have just been written stall: see tern_copy_header.
AM_CFLAGS = -std=gnu11 -fvisibility=hidden -fno-plt -fno-tree-slp-vectorize -pthread \
	$(ARCH_CFLAGS) $(WARNING_CFLAGS)

# Open MPI unloads components one by one, so each has its own copy of the shared code.
COMPONENT_LDFLAGS = -module -avoid-version -shared -Wl,--as-needed -Wl,-z,nodelete
HOST_LIBS = $(MPI_INTERNAL_LIBS) $(HWLOC_LIBS) $(PMIX_LIBS)

componentdir = $(libdir)/tern
component_LTLIBRARIES = mca_pml_tern.la mca_btl_tern_self.la mca_btl_tern_shm.la
HELP_PARTS = common/help.txt
EXTRA_DIST = autogen.sh CHANGELOG.md CONTRIBUTING.md LICENSE README.md ruff.toml .clang-format \
	.clang-tidy .gitignore debian/changelog debian/control debian/copyright debian/rules debian/source/format \
	debian/source/options debian/tern.docs
noinst_LTLIBRARIES = libcommon.la libbtl.la

libcommon_la_SOURCES = util/long_copy.c util/parse.c util/table.c util/tuner.c common/help.c \
	common/params.c common/pool.c common/print_once.c common/shared_memory.c common/topology.c
nodist_libcommon_la_SOURCES = help_topics.c
include host/host.am
include host/mismatch.am

include btl/common/common.am
include pml/pml.am
include osc/osc.am

mca_btl_tern_self_la_SOURCES = btl/self/self.c
mca_btl_tern_self_la_LDFLAGS = $(COMPONENT_LDFLAGS)
mca_btl_tern_self_la_LIBADD = libbtl.la $(HOST_LIBS)

include btl/shm/shm.am
include btl/tcp/tcp.am
include btl/ofi/ofi.am
include btl/verbs/verbs.am
include cli/cli.am
include module/module.am

help_topics.c: common/help.awk $(HELP_PARTS)
	$(AM_V_GEN)(cd $(srcdir) && $(AWK) -f common/help.awk $(HELP_PARTS)) >$@.new && mv $@.new $@

nodist_man7_MANS = tern-parameters.7
tern-parameters.7: man/parameters.awk docs/parameters.md Makefile
	$(AM_V_GEN)$(AWK) -v version=$(VERSION) -f $(srcdir)/man/parameters.awk \
		$(srcdir)/docs/parameters.md >$@.new && mv $@.new $@

CLEANFILES = help_topics.c tern-parameters.7

DISTCLEANFILES = ompi_info.txt open-mpi-headers.log
distclean-local:
	rm -rf open-mpi-headers

# Open MPI would try to load libtool's archives as components.
install-data-hook:
	rm -f '$(DESTDIR)$(componentdir)'/*.la

uninstall-hook:
	rm -f '$(DESTDIR)$(componentdir)'/mca_*_tern*.so
	test ! -d '$(DESTDIR)$(componentdir)' || \
		rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(componentdir)'

# These go into the tarball whole, so no list needs to name a header. What a build in the source
# tree leaves in them stays out; EXTRA_DIST would take that along.
DIST_DIRECTORIES = .ci bench btl cli common docs host include man module osc packaging pml scripts \
	test util
BUILD_PRODUCTS = test/bin __pycache__ .deps .libs .dirstamp '*.o' '*.lo' '*.la' '*~'
dist-hook:
	printf '%s\n' $(BUILD_PRODUCTS) | \
		tar -C $(srcdir) -cf '$(distdir)/folders.tar' --exclude-from=- $(DIST_DIRECTORIES)
	tar -C '$(distdir)' -xf '$(distdir)/folders.tar' --skip-old-files --no-same-owner
	rm '$(distdir)/folders.tar'
	chmod -R u+w '$(distdir)'

# Each adds what `make test-programs` builds. scripts/check runs them.
check_PROGRAMS =
check_LTLIBRARIES =
include test/support/support.am
include test/util/util.am
include test/match/match.am
include test/engine/engine.am
include test/protocol/protocol.am
include test/mpi/mpi.am
include test/shm/shm.am
include test/ofi/ofi.am
include test/tcp/tcp.am
include test/tcp/unit.am
include test/verbs/verbs.am
include test/cards/cards.am
include test/nodes/nodes.am
include test/hosts/hosts.am
include test/device/device.am
include test/report/report.am
include test/cli/cli.am

.PHONY: test-programs
test-programs: all $(check_PROGRAMS) $(check_LTLIBRARIES)

# The tests that need no MPI job.
check-local: $(check_PROGRAMS)
if HAVE_CMOCKA
	for program in test/bin/unit_*; do $$program || exit; done
else
	@echo 'Skipped: the unit tests need cmocka (libcmocka-dev).'
endif
