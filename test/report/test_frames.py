"""Functions, files and lines, in each language and without the means for them."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest


def places_of(rank):
    return [(f["function"], f"{Path(f['file']).name}:{f['line']}") for f in rank["frames"]]


@pytest.mark.parametrize("optimization", ["-O0", "-O2"])
def test_cxx(reported, compiled, optimization):
    program = compiled("mpicxx", "markup.cc", "-g", optimization, "-fno-optimize-sibling-calls")
    run = reported(program, "hangs", hangs=True)
    waiting, sleeping = run["hang"]["ranks"]
    file = "<img src=x onerror=alert(1)>.cc"
    step = "int solver::step<script>(ompi_communicator_t*, int, bool)"
    (meet, line), *callers = places_of(waiting)
    assert "meet<script>" in meet and line == f"{file}:100"
    assert callers == [(step, f"{file}:300"), ("main", f"{file}:400")]
    assert places_of(sleeping) == [(step, f"{file}:200"), ("main", f"{file}:400")]
    assert (waiting["call"], sleeping["call"]) == ("MPI_Barrier", "usleep")
    assert waiting["details"][0].endswith('on </pre><b>"\\\ufffd')


@pytest.mark.parametrize("optimization", ["-O0", "-O2"])
def test_fortran(reported, compiled, line_of, optimization):
    run = reported(compiled("mpifort", "stuck.f90", "-g", optimization), hangs=True)
    waiting, looping = run["hang"]["ranks"]
    assert waiting["call"] == "MPI_Recv"
    assert places_of(waiting)[:2] == [
        ("exchange", line_of("stuck.f90", "recv")),
        ("stuck", line_of("stuck.f90", "exchange")),
    ]
    assert places_of(looping)[0] == ("relax", line_of("stuck.f90", "loop"))


def test_program_without_lines(reported, compiled):
    run = reported(compiled("mpicc", "buggy_halo.c", "-O0", "-no-pie"), "coll", ranks=4, hangs=True)
    assert "rank 2 is in MPI_Bcast, called by go_wrong at app+0x" in run.output
    assert "compiled with -g" in run.page.read_text()


def test_installation_without_libdw(reported, tern, tmp_path):
    bare = replace(tern, folder=tmp_path / "bare")
    shutil.copytree(tern.folder / "prefix", bare.folder / "prefix")
    (bare.components / "tern-frames").unlink(missing_ok=True)
    for name in "test", "Makefile":
        (bare.folder / name).symlink_to(tern.folder / name)
    output = reported("buggy_halo", "spin", ranks=4, hangs=True, build=bare).output
    assert output.startswith(
        "tern: rank 2 is computing or stuck outside MPI, while ranks 0-1, 3 wait for it in "
        "MPI_Allreduce, called by buggy_halo+0x"
    )
    assert "a tern that is built with libdw" in output


def test_program_that_has_been_built_again(reported, compiled, tmp_path):
    """The new file's lines would be wrong."""
    program = compiled("mpicc", "buggy_halo.c", "-g")
    shutil.copy(program, tmp_path / "new")
    script = '[ "$PMIX_RANK" = 1 ] || (sleep 1.5; mv new "$1") & exec "$@"'
    run = reported(program, "sendsend", hangs=True, wrapper=["sh", "-c", script, "sh"])
    assert "called by app (deleted)+0x" in run.output and "buggy_halo.c" not in run.output
