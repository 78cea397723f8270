m4_define([tern_major], [0])
m4_define([tern_minor], [1])
m4_define([tern_release], [0])
AC_INIT([tern], [tern_major.tern_minor.tern_release])
AC_CONFIG_SRCDIR([include/tern/callbacks.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
AC_CANONICAL_HOST
AC_SEARCH_LIBS([dlopen], [dl])

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing: install the package pkg-config])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing: install the package pkg-config])])

TERN_FIND_OPEN_MPI
TERN_OPEN_MPI_LIBRARIES
TERN_OPEN_MPI_HEADERS

# A process has only one copy of each library, so those beside Open MPI come first.
export PKG_CONFIG_PATH="$mpi_libdir/pkgconfig${PKG_CONFIG_PATH:+:}$PKG_CONFIG_PATH"
TERN_OPTIONAL_LIBRARY([libfabric], [LIBFABRIC], [libfabric >= 1.17], [libfabric 1.17 or later],
    [the package libfabric-dev (libfabric-devel)])
PKG_CHECK_VAR([LIBFABRIC_DIR], [libfabric], [libdir])
TERN_OPTIONAL_LIBRARY([verbs], [VERBS], [libibverbs >= 1.14 librdmacm], [rdma-core 35 or later],
    [the packages libibverbs-dev and librdmacm-dev (rdma-core-devel)])
AS_CASE([$with_verbs], [/*],
    [VERBS_LIBS="$VERBS_LIBS -Wl,-rpath,`$PKG_CONFIG --variable=libdir libibverbs`"])
TERN_OPTIONAL_LIBRARY([libdw], [LIBDW], [libdw], [libdw of elfutils],
    [the package libdw-dev (elfutils-devel)])
AS_CASE([$with_libdw], [/*],
    [LIBDW_LIBS="$LIBDW_LIBS -Wl,-rpath,`$PKG_CONFIG --variable=libdir libdw`"])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test $have_cmocka = yes])

# Open MPI's inline free lists use a 16-byte compare-and-swap.
AS_CASE([$host_cpu], [x86_64], [ARCH_CFLAGS=-mcx16])
AC_SUBST([ARCH_CFLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [
    WARNING_CFLAGS='-Wall -Wextra -Werror'
    # Before 11, gcc overlooks the designators of an initializer that has a compound literal in it.
    AS_CASE([`$CC -dumpversion`], [8|9|10],
        [WARNING_CFLAGS="$WARNING_CFLAGS -Wno-missing-field-initializers"])])
AC_SUBST([WARNING_CFLAGS])

# Not a config header: its PACKAGE_ names would collide with those in Open MPI's.
AC_SUBST([VERSION_CPPFLAGS],
    ["-DTERN_VERSION_MAJOR=tern_major -DTERN_VERSION_MINOR=tern_minor -DTERN_VERSION_RELEASE=tern_release"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

cat >&AS_MESSAGE_FD <<END

tern $VERSION will be installed in $prefix.

  Open MPI:         $MPI_VERSION, in $MPI_PREFIX
  Internal headers: $mpi_headers
  self, shm, tcp:   yes
  ofi:              $LIBFABRIC_summary
  verbs:            $VERBS_summary
  Source lines:     $LIBDW_summary

END
