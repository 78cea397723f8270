-- tern's modulefile for Lmod. It sets no MCA parameter, because a job that does not ask for tern
-- must not load it. `make install` puts the variables in front.

whatis("tern " .. tern_version .. ": a point-to-point layer for Open MPI " .. mpi_version)

help(string.format([[
tern %s carries the messages of MPI programs. It is built for Open MPI
%s (%s), and runs under no other.

This module only puts its commands and man pages on the paths. A job asks for tern
with tern-run in place of mpirun, or with tern-info --env. See man tern-run.
]], tern_version, mpi_version, mpirun))

-- The folders are found from this file, so that the installation can be moved. abspath follows
-- links, and gives nil for what does not exist.
local function from_here(relative)
    local path = pathJoin(dirname(abspath(myFileName())), relative)
    return abspath(path) or path
end

local bindir = from_here(bin_from_here)

if mode() == "load" and not isFile(pathJoin(bindir, "tern-run")) then
    LmodError("there is no tern-run in " .. bindir .. ". This file finds tern from its own " ..
              "place, so make a link to it and not a copy, or use make install " ..
              "modulefiledir=DIR.")
end

prepend_path("PATH", bindir)
prepend_path("MANPATH", from_here(man_from_here))
-- Without an empty entry, man would look nowhere else.
append_path("MANPATH", "")
