# tern's modulefile for Environment Modules. It does what the one in Lua does for Lmod.

module-whatis "tern $tern_version: a point-to-point layer for Open MPI $mpi_version"

proc ModulesHelp {} {
    global tern_version mpi_version mpirun
    puts stderr "tern $tern_version carries the messages of MPI programs. It is built for Open MPI"
    puts stderr "$mpi_version ($mpirun), and runs under no other."
    puts stderr ""
    puts stderr "This module only puts its commands and man pages on the paths. A job asks for tern"
    puts stderr "with tern-run in place of mpirun, or with tern-info --env. See man tern-run."
}

conflict tern

# The folders are found from this file, so that the installation can be moved. Tcl follows a link
# only if it is not the last part of a path.
set here [file dirname [file dirname [file normalize $ModulesCurrentModulefile/x]]]
set bindir [file normalize $here/$bin_from_here]

if {[module-info mode load] && ![file executable $bindir/tern-run]} {
    error "there is no tern-run in $bindir. This file finds tern from its own place, so make a\
        link to it and not a copy, or use make install modulefiledir=DIR."
}

prepend-path PATH $bindir
prepend-path MANPATH [file normalize $here/$man_from_here]
# Without an empty entry, man would look nowhere else.
append-path MANPATH ""
