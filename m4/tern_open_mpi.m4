# TERN_ABSOLUTE(VARIABLE): the shell leaves the tilde in --with-NAME=~/DIR as it is.
AC_DEFUN([TERN_ABSOLUTE], [
AS_CASE([$$1], [/*], [], ['~'|'~/'*], [$1=$HOME`echo "$$1" | cut -c 2-`], [$1=$PWD/$$1])])

# Sets MPICC, MPIRUN, OMPI_INFO and MPI_VERSION for the Open MPI that tern loads into.
AC_DEFUN([TERN_FIND_OPEN_MPI], [
AC_ARG_WITH([mpi], [AS_HELP_STRING([--with-mpi=DIR],
    [the Open MPI installed under DIR @<:@default: the one on PATH@:>@])])
AS_CASE([$with_mpi],
    [no], [AC_MSG_ERROR([tern is a part of Open MPI and cannot be built without it])],
    [yes|''], [mpi_path=$PATH mpi_place='on PATH'],
    [TERN_ABSOLUTE([with_mpi])
     mpi_path=${with_mpi%/}/bin mpi_place="in $mpi_path"])

# Debian's plain mpicc may be MPICH's.
AC_PATH_PROGS([MPICC], [mpicc.openmpi mpicc], [], [$mpi_path])
AS_IF([test -z "$MPICC"], [AC_MSG_ERROR([no mpicc $mpi_place: install the package libopenmpi-dev (openmpi-devel), or give --with-mpi=DIR])])
mpi_bin=`AS_DIRNAME(["$MPICC"])`
AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun], [], [$mpi_bin])
AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$mpi_bin])

AC_MSG_CHECKING([the version of Open MPI])
MPI_VERSION=`"$MPICC" --showme:version 2>/dev/null | sed -n 's/.*Open MPI \([[^ ]]*\).*/\1/p'`
AC_MSG_RESULT([${MPI_VERSION:-none}])
AS_CASE([$MPI_VERSION],
    [4.1.*|5.0.*|6.0.*], [mpi_series=${MPI_VERSION%%.*}],
    [''], [AC_MSG_ERROR([$MPICC is not Open MPI's: install the package libopenmpi-dev (openmpi-devel), or give --with-mpi=DIR])],
    [AC_MSG_ERROR([tern needs Open MPI 4.1, 5.0 or 6.0, and $MPICC is $MPI_VERSION: give --with-mpi=DIR])])
AS_IF([test -z "$MPIRUN" || test -z "$OMPI_INFO"],
    [AC_MSG_ERROR([no mpirun and ompi_info in $mpi_bin: install the package openmpi-bin (openmpi)])])
AM_CONDITIONAL([OPEN_MPI_5], [test $mpi_series -ge 5])
AM_CONDITIONAL([OPEN_MPI_6], [test $mpi_series -ge 6])
AC_SUBST([MPI_VERSION])

# It is to load no component, and least of all a tern that the environment selects.
mpi_facts=$PWD/ompi_info.txt
OMPI_MCA_mca_base_component_disable_dlopen=1 "$OMPI_INFO" --all --parsable \
    >"$mpi_facts" 2>&AS_MESSAGE_LOG_FD
mpi_fact() {
    sed -n "s/^$[]1://p" "$mpi_facts"
}
AS_IF([test "x`mpi_fact ompi:version:full`" != "x$MPI_VERSION"],
    [AC_MSG_ERROR([$OMPI_INFO does not run as a part of Open MPI $MPI_VERSION: load that Open MPI's module, and keep other MPIs out of LD_LIBRARY_PATH])])
AS_IF([test "x`mpi_fact option:dlopen`" = xno],
    [AC_MSG_ERROR([this Open MPI cannot load components, because it was built with --disable-dlopen: give --with-mpi=DIR for one that was built without that option])])
AS_CASE([`mpi_fact config:cli`], [*--enable-mca-direct*pml-*],
    [AC_MSG_ERROR([this Open MPI can use no other PML, because it was built with --enable-mca-direct: give --with-mpi=DIR for one that was built without that option])])
AC_SUBST([MPI_PREFIX], [`mpi_fact path:prefix`])
])

# Sets MPI_LIBS for programs, and MPI_INTERNAL_LIBS for components.
AC_DEFUN([TERN_OPEN_MPI_LIBRARIES], [
mpi_libdir=`mpi_fact path:libdir`
AS_IF([test ! -e "$mpi_libdir/libmpi.so"], [AC_MSG_ERROR([there is no $mpi_libdir/libmpi.so: install the package libopenmpi-dev (openmpi-devel), or give --with-mpi=DIR for an Open MPI that was built without --disable-shared])])
MPI_INTERNAL_LIBS="-L$mpi_libdir"
# Without this, tern's own programs would load the system's MPI.
AS_IF([test "x$MPI_PREFIX" != x/usr], [MPI_INTERNAL_LIBS="$MPI_INTERNAL_LIBS -Wl,-rpath,$mpi_libdir"])
# In 6.0 libmpi and the standard ABI's libmpi_abi both sit on libopen_mpi. A component that named
# the first would bring it into programs that use the second.
AS_CASE([$mpi_series],
    [4], [MPI_INTERNAL_LIBS="$MPI_INTERNAL_LIBS -lmpi -lopen-rte -lopen-pal"],
    [5], [MPI_INTERNAL_LIBS="$MPI_INTERNAL_LIBS -lmpi -lopen-pal"],
    [6], [MPI_INTERNAL_LIBS="$MPI_INTERNAL_LIBS -lopen_mpi -lopen-pal"])
AC_SUBST([MPI_INTERNAL_LIBS])
AC_SUBST([MPI_LIBS], ["$MPI_INTERNAL_LIBS -lmpi"])
])

# TERN_OPEN_MPI_DEPENDENCY(NAME, LIBRARY, HEADER) looks for the copy of a library that Open MPI
# itself loads, since tern shares its objects. It sets NAME_library, NAME_LIBS, NAME_prefix and
# NAME_CFLAGS. All are empty if Open MPI has the code inside, and the last two if there is no header.
AC_DEFUN([TERN_OPEN_MPI_DEPENDENCY], [
AC_MSG_CHECKING([which $2 Open MPI uses])
$1_LIBS= $1_prefix= $1_CFLAGS=
# ldd would not see through an ompi_info that is a site's wrapper script.
$1_library=`OMPI_MCA_mca_base_component_disable_dlopen=1 LD_DEBUG=libs "$OMPI_INFO" --version 2>&1 |
    sed -n 's|.*calling init: \(/.*/$2[[-._]][[^/]]*\)$|\1|p' | sed 1q`
AS_IF([test -n "$$1_library"], [
    dir=`realpath "$$1_library"`
    dir=${dir%/*}
    $1_LIBS="-L$dir -l:`basename "$$1_library"`"
    # Debian has its libraries one level deeper.
    for dir in "${dir%/*}" "${dir%/*/*}"; do
        AS_IF([test -f "$dir/include/$3"], [$1_prefix=$dir; break])
    done
    AS_CASE([$$1_prefix], [''|/usr], [], [$1_CFLAGS="-isystem $$1_prefix/include"])])
AC_MSG_RESULT([${$1_library:-none but its own}])
AC_SUBST([$1_LIBS])
AC_SUBST([$1_CFLAGS])
])
