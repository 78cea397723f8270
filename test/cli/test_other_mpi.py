"""tern-run and tern-info under an MPI that tern was not built for.

The stand-ins say what the launchers and libraries of these MPIs say.
"""

import json
import os
import re
import shutil
import subprocess

import pytest

LAUNCHERS = {
    "Open MPI 5.0.99": "mpirun (Open MPI) 5.0.99\n\nReport bugs to",
    "Open MPI 4.0.3": "mpirun.openmpi (OpenRTE) 4.0.3\n\nReport bugs to",
    "MPICH 4.0.2": "HYDRA build details:\n    Version:                                 4.0.2\n",
}
LIBRARIES = {
    "Open MPI 5.0.99": "Open MPI v5.0.99, package: Debian OpenMPI, ident: 5.0.99",
    "MPICH 4.0.2": "MPICH Version:\t4.0.2\nMPICH Release date:\tThu Apr  7 12:34:45 CDT 2022\n",
}
JOB = ["-np", 1, "sh", "-c", "echo started on $OMPI_MCA_pml"]


@pytest.fixture(scope="module")
def built_for(tern):
    return json.loads(tern.run([tern.tern_info, "--json"]))


def assert_names_both(output, built_for, other):
    assert f"tern was built for Open MPI {built_for['open_mpi']}, but" in output
    assert other in output
    assert "./configure --with-mpi=DIR" in output


def launcher(folder, says):
    path = folder / "mpirun"
    path.write_text(f"#!/bin/sh\necho '{says}'\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("other", LAUNCHERS)
def test_other_mpirun_on_path(tern, built_for, tmp_path, other):
    launcher(tmp_path, LAUNCHERS[other])
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert_names_both(tern.run([tern.tern_info, "--env"], env=env, ok=False), built_for, other)
    output = tern.run([tern.tern_run, *JOB], env=env)
    assert_names_both(output, built_for, other)
    assert "started on tern" in output


def test_report_and_fitting_program_under_other_mpirun(tern, built_for, tmp_path):
    launcher(tmp_path, LAUNCHERS["MPICH 4.0.2"])
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    report = json.loads(tern.run([tern.tern_info, "--json"], env=env, ok=False))
    assert_names_both(report["conflict"], built_for, "MPICH 4.0.2")
    program = [tern.program("fault_traffic"), "mixed_sizes"]
    assert "MPICH" not in tern.run([tern.tern_run, "-np", 2, *program], env=env)


@pytest.mark.parametrize("other", LAUNCHERS)
def test_own_mpirun_replaced(tern, built_for, tmp_path, other):
    hidden = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*hidden, "true"], check=False).returncode:
        pytest.skip("cannot make a mount namespace")
    hidden += ["sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"']
    hidden += [launcher(tmp_path, LAUNCHERS[other]), built_for["mpirun"]]
    for command in ([tern.tern_run, *JOB], [tern.tern_info], [tern.tern_info, "--env"]):
        output = tern.run([*hidden, *command], ok=False)
        assert_names_both(output, built_for, f"is now that of {other}")
        assert output.count("\n") == 1 + ("--env" in command)


@pytest.mark.parametrize("other", LIBRARIES)
def test_program_that_loads_another_library(tern, built_for, tmp_path, other):
    shutil.copy(tern.folder / "test/cli/.libs/other_mpi.so", tmp_path / "libmpi.so.40")
    env = {"LD_LIBRARY_PATH": str(tmp_path), "OTHER_MPI": LIBRARIES[other]}
    program = tern.program("fault_traffic")
    job = [tern.tern_run, *JOB, ":", "-np", 1, program.name]
    for command in (job, [tern.tern_info]):
        output = tern.run(command, env=env, cwd=program.parent, ok=False)
        assert_names_both(output, built_for, f"loads {other} ({tmp_path}/libmpi.so.40)")
        assert re.fullmatch("tern-(run|info): .*\n", output)


def test_another_build_of_the_same_release_is_taken(tern, built_for, tmp_path):
    launcher(tmp_path, f"mpirun (Open MPI) {built_for['open_mpi']}")
    tern.run([tern.tern_info, "--env"], env={"PATH": str(tmp_path)})


def test_program_in_an_app_file(tern, built_for, tmp_path):
    shutil.copy(tern.folder / "test/cli/.libs/other_mpi.so", tmp_path / "libmpi.so.40")
    env = {"LD_LIBRARY_PATH": str(tmp_path), "OTHER_MPI": LIBRARIES["MPICH 4.0.2"]}
    (tmp_path / "apps").write_text("-np 1 true\n" * 20 + f"-np 1 {tern.program('fault_traffic')}\n")
    output = tern.run([tern.tern_run, "--app", tmp_path / "apps"], env=env, ok=False)
    assert_names_both(output, built_for, "fault_traffic loads MPICH 4.0.2")
