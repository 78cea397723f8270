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

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing: install the package pkg-config])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing: install the package pkg-config])])

TERN_FIND_OPEN_MPI
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2], [],
    [AC_MSG_ERROR([hwloc 2 is missing: install the package libhwloc-dev (hwloc-devel)])])
PKG_CHECK_MODULES([PMIX], [pmix], [],
    [AC_MSG_ERROR([PMIx is missing: install the package libpmix-dev (pmix-devel)])])
AC_ARG_WITH([libfabric], [AS_HELP_STRING([--without-libfabric], [leave the ofi transport out])])
AS_IF([test "$with_libfabric" != no], [
    PKG_CHECK_MODULES([LIBFABRIC], [libfabric >= 1.17], [],
        [AC_MSG_ERROR([libfabric 1.17 or later is missing: install the package libfabric-dev (libfabric-devel), or give --without-libfabric])])
    PKG_CHECK_VAR([LIBFABRIC_DIR], [libfabric], [libdir])])
AM_CONDITIONAL([HAVE_LIBFABRIC], [test "$with_libfabric" != no])
AC_ARG_WITH([verbs], [AS_HELP_STRING([--without-verbs], [leave the verbs transport out])])
AS_IF([test "$with_verbs" != no], [
    PKG_CHECK_MODULES([VERBS], [libibverbs >= 1.14 librdmacm], [],
        [AC_MSG_ERROR([rdma-core 35 or later is missing: install the packages libibverbs-dev and librdmacm-dev (rdma-core-devel), or give --without-verbs])])])
AM_CONDITIONAL([HAVE_VERBS], [test "$with_verbs" != no])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test $have_cmocka = yes])

# Open MPI's inline free lists use a 16-byte compare-and-swap.
AS_CASE([$host_cpu], [x86_64], [ARCH_CFLAGS=-mcx16])
AC_SUBST([ARCH_CFLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS='-Wall -Wextra -Werror'])
AC_SUBST([WARNING_CFLAGS])

# Not a config header: its PACKAGE_ names would collide with those in Open MPI's.
AC_SUBST([VERSION_CPPFLAGS],
    ["-DTERN_VERSION_MAJOR=tern_major -DTERN_VERSION_MINOR=tern_minor -DTERN_VERSION_RELEASE=tern_release"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
