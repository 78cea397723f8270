# TERN_OPTIONAL_LIBRARY(OPTION, NAME, MODULES, WHAT, PACKAGES): a part is built if its library is
# there. It is an error if --with-OPTION has asked for it and it is not. Sets NAME_CFLAGS, NAME_LIBS,
# the conditional HAVE_NAME, and NAME_summary.
AC_DEFUN([TERN_OPTIONAL_LIBRARY], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1@<:@=DIR@:>@],
    [insist on $4, which may be under DIR; --without-$1 leaves it out @<:@default: use it if it is there@:>@])])
AS_CASE([$with_$1], [''|yes|no], [], [
    TERN_ABSOLUTE([with_$1])
    AS_IF([test ! -d "$with_$1/lib/pkgconfig" && test ! -d "$with_$1/lib64/pkgconfig"],
        [AC_MSG_ERROR([$with_$1 has no lib/pkgconfig: give --with-$1 the prefix of $4])])
    PKG_CONFIG_PATH=$with_$1/lib/pkgconfig:$with_$1/lib64/pkgconfig:$PKG_CONFIG_PATH])
AS_IF([test "x$with_$1" = xno], [$2_summary='no, as asked'], [
    PKG_CHECK_MODULES([$2], [$3], [$2_summary=yes], [
        $2_summary="no, $4 is missing: install $5"
        AS_IF([test -n "$with_$1"],
            [AC_MSG_ERROR([$4 is missing: install $5, or give --without-$1])])])])
AM_CONDITIONAL([HAVE_$2], [test "$$2_summary" = yes])
])
