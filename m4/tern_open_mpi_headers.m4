# Sets MPI_CPPFLAGS to reach Open MPI's internal headers, which are derived from its source if they
# are not installed.
AC_DEFUN([TERN_OPEN_MPI_HEADERS], [
AC_ARG_WITH([mpi-source], [AS_HELP_STRING([--with-mpi-source=TARBALL],
    [the source of the same release, or its unpacked tree, for an Open MPI that has no internal headers installed])])

TERN_OPEN_MPI_DEPENDENCY([HWLOC], [libhwloc], [hwloc.h])
TERN_OPEN_MPI_DEPENDENCY([EVENT], [libevent], [event.h])
# Open MPI 4.1 keeps PMIx behind a framework, through which tern goes too.
AS_IF([test $mpi_series -ge 5], [TERN_OPEN_MPI_DEPENDENCY([PMIX], [libpmix], [pmix.h])])
AS_IF([test -n "$HWLOC_library" && test -z "$HWLOC_prefix"],
    [AC_MSG_ERROR([the headers of $HWLOC_library are missing: install the package libhwloc-dev (hwloc-devel)])])

mpi_includedir=`mpi_fact path:pkgincludedir`
MPI_CPPFLAGS=
for dir in `"$MPICC" --showme:incdirs`; do
    AS_IF([test "$dir" != /usr/include], [MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $dir"])
done
AS_IF([test -f "$mpi_includedir/ompi_config.h"], [
    mpi_headers=installed
    MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $mpi_includedir"
], [
    AS_CASE([$with_mpi_source], [''|yes|no], [
        tarball=openmpi-$MPI_VERSION.tar.bz2
        AC_MSG_ERROR([this Open MPI has no internal headers, so tern needs the source of the same release, $MPI_VERSION. Run:

  curl -O https://download.open-mpi.org/release/open-mpi/v${MPI_VERSION%.*}/$tarball
  $[]0$ac_configure_args --with-mpi-source=$tarball
])])
    TERN_ABSOLUTE([with_mpi_source])
    mpi_headers="derived from $with_mpi_source"
    AC_MSG_NOTICE([deriving Open MPI's internal headers, which takes a minute or two])
    derived=$PWD/open-mpi-headers
    CC=$CC HWLOC_library=$HWLOC_library HWLOC_prefix=$HWLOC_prefix \
    EVENT_library=$EVENT_library EVENT_prefix=$EVENT_prefix \
    PMIX_library=$PMIX_library PMIX_prefix=$PMIX_prefix \
        $SHELL "$srcdir/host/derive-headers" "$with_mpi_source" "$mpi_facts" "$derived" ||
        AC_MSG_ERROR([cannot derive the internal headers])
    for dir in `cat "$derived/include-path"`; do
        MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $derived/$dir"
    done
])
MPI_CPPFLAGS="$MPI_CPPFLAGS $EVENT_CFLAGS"

saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $MPI_CPPFLAGS $HWLOC_CFLAGS $PMIX_CFLAGS -idirafter $srcdir/host/open_mpi_5"
AC_CHECK_HEADER([ompi/proc/proc.h], [],
    [AC_MSG_ERROR([Open MPI's internal headers do not compile, and config.log has the reason. Most often one of these packages is missing: libevent-dev (libevent-devel), libpmix-dev (pmix-devel)])],
    [#include "ompi_config.h"])
CPPFLAGS=$saved_CPPFLAGS
AS_IF([test $mpi_series -ge 5],
    [MPI_CPPFLAGS="$MPI_CPPFLAGS -idirafter \$(top_srcdir)/host/open_mpi_5"])
AC_SUBST([MPI_CPPFLAGS])
])
