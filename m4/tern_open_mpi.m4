# Sets MPI_CPPFLAGS, MPI_LIBS, MPIRUN and OMPI_INFO for the Open MPI that tern loads into.
AC_DEFUN([TERN_FIND_OPEN_MPI], [
AC_ARG_WITH([mpi], [AS_HELP_STRING([--with-mpi=DIR],
    [the Open MPI installed under DIR @<:@default: the one on PATH@:>@])])
AS_CASE([$with_mpi],
    [no], [AC_MSG_ERROR([tern is a part of Open MPI and cannot be built without it])],
    [yes|''], [mpi_path=$PATH mpi_place='on PATH'],
    [mpi_path=$with_mpi/bin mpi_place="in $with_mpi/bin"])

# Debian's plain mpicc may be MPICH's.
AC_PATH_PROGS([MPICC], [mpicc.openmpi mpicc], [], [$mpi_path])
AS_IF([test -z "$MPICC"], [AC_MSG_ERROR([no mpicc $mpi_place: install the package libopenmpi-dev (openmpi-devel), or give --with-mpi=DIR])])
mpi_bin=`AS_DIRNAME(["$MPICC"])`
AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun], [], [$mpi_bin])
AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$mpi_bin])

AC_MSG_CHECKING([the version of Open MPI])
mpi_version=`"$MPICC" --showme:version 2>/dev/null | sed -n 's/.*Open MPI \([[^ ]]*\).*/\1/p'`
AC_MSG_RESULT([${mpi_version:-none}])
AS_CASE([$mpi_version],
    [4.1.*], [mpi_series=4],
    [5.0.*], [mpi_series=5],
    [6.0.*], [mpi_series=6],
    [''], [AC_MSG_ERROR([$MPICC is not Open MPI's: install the package libopenmpi-dev (openmpi-devel), or give --with-mpi=DIR])],
    [AC_MSG_ERROR([tern needs Open MPI 4.1, 5.0 or 6.0, and $MPICC is $mpi_version: give --with-mpi=DIR])])
AS_IF([test -z "$MPIRUN" || test -z "$OMPI_INFO"],
    [AC_MSG_ERROR([no mpirun and ompi_info in $mpi_bin: install the package openmpi-bin (openmpi)])])

for dir in `"$MPICC" --showme:incdirs`; do
    MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $dir"
done
for dir in `"$MPICC" --showme:libdirs`; do
    MPI_LIBS="$MPI_LIBS -L$dir"
done
# In 6.0 libmpi and the standard ABI's libmpi_abi both sit on libopen_mpi. A component that named
# the first would bring it into programs that use the second.
AS_CASE([$mpi_series],
    [4], [MPI_INTERNAL_LIBS="$MPI_LIBS -lmpi -lopen-rte -lopen-pal"],
    [5], [MPI_INTERNAL_LIBS="$MPI_LIBS -lmpi -lopen-pal"],
    [6], [MPI_INTERNAL_LIBS="$MPI_LIBS -lopen_mpi -lopen-pal"])
MPI_LIBS="$MPI_INTERNAL_LIBS -lmpi"

saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $MPI_CPPFLAGS"
AC_CHECK_HEADER([ompi_config.h], [],
    [AC_MSG_ERROR([this Open MPI lacks its internal headers: install the package libopenmpi-dev, or build Open MPI with --with-devel-headers])], [ ])
CPPFLAGS=$saved_CPPFLAGS
AS_IF([test $mpi_series -ge 5],
    [MPI_CPPFLAGS="$MPI_CPPFLAGS -idirafter \$(top_srcdir)/host/open_mpi_5"])
AM_CONDITIONAL([OPEN_MPI_5], [test $mpi_series -ge 5])
AM_CONDITIONAL([OPEN_MPI_6], [test $mpi_series -ge 6])
AC_SUBST([MPI_VERSION], [$mpi_version])
AC_SUBST([MPI_CPPFLAGS])
AC_SUBST([MPI_LIBS])
AC_SUBST([MPI_INTERNAL_LIBS])
])
