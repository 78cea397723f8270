"""What Open MPI 6.0 has and 5.0 has not."""

import os
import shutil

import pytest

pytestmark = pytest.mark.usefixtures("open_mpi_6")

BUFFER_CASES = ["precedence", "no_room", "flushes", "automatic", "nonblocking_and_persistent"]
CARRIED = {"MOVED_COUNTERS": "pml_tern_eager_messages btl_tern_shm_packets"}


@pytest.mark.parametrize("case", BUFFER_CASES)
def test_attached_buffers(tern, between_ranks, case):
    assert tern.job("attached_buffers", case, **between_ranks) == ""


def test_attached_buffers_sanitized(sanitized):
    sanitized.job("attached_buffers", timeout=60)


@pytest.mark.parametrize(
    ("case", "transports", "ranks"),
    [
        ("contiguous", "self,shm", 2),
        ("strided", "self,shm", 2),
        ("put_and_get", "self,shm", 2),
        ("put_and_get", "self,tcp", 2),
        ("accumulate", "self", 1),
    ],
)
def test_large_counts(tern, case, transports, ranks):
    tern.job("large_counts", case, transports=transports, ranks=ranks)


def test_standard_abi_does_without_libmpi(tern, between_ranks):
    assert tern.job("abi", **between_ranks) == ""


@pytest.mark.parametrize(
    "words",
    [["abi_modes"], ["abi_completion"], ["abi_windows", "atomicity", "exclusion"]],
    ids=lambda words: words[0],
)
def test_programs_on_the_standard_abi(tern, words):
    tern.job(*words, env=CARRIED, timeout=60)


def test_standard_abi_of_another_mpi_is_refused(tern, tmp_path):
    library = shutil.copy(tern.folder / "test/cli/.libs/other_mpi.so", tmp_path / "libmpi_abi.so.1")
    env = {"LD_LIBRARY_PATH": str(tmp_path), "OTHER_MPI": "MPICH Version:\t5.0.0\n"}
    assert f"loads MPICH 5.0.0 ({library})" in tern.job("abi", env=env, ok=False, timeout=60)


def test_standard_abi_of_this_mpi_is_known(tern, tmp_path):
    """Of a program whose MPI it cannot tell, tern-run would warn here."""
    (tmp_path / "mpirun").write_text("#!/bin/sh\necho 'mpirun (Open MPI) 4.0.3'\n")
    (tmp_path / "mpirun").chmod(0o755)
    assert tern.job("abi", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, timeout=60) == ""
