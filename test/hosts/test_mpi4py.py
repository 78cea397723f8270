"""Python's MPI, as it comes with the host's distribution."""

import subprocess
from pathlib import Path

import pytest


def test_mpi4py(tern):
    python = Path(tern.configured("MPI_PREFIX")) / "bin/python3"
    trial = [python, "-c", "import mpi4py"]
    if not python.exists() or subprocess.run(trial, capture_output=True, check=False).returncode:
        pytest.skip("there is no mpi4py beside this Open MPI")
    program = [python, "-m", "mpi4py", Path(__file__).with_name("with_mpi4py.py")]
    verbose = ["--mca", "pml_tern_verbose", 1]
    output = tern.run([tern.tern_run, "--transports", "shm", *verbose, "-np", 2, *program])
    assert output.count("all is right") == 2
    assert ": shm" in output
