"""A killed job or rank leaves no shared memory behind. ompi#7220, #7308; libfabric#6476"""

import contextlib
import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {int(child) for path in lists for child in path.read_text().split()}


def segments_of(pids):
    header, *rows = (line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines())
    return [row for row in rows if int(row[header.index("cpid")]) in pids]


def files_of(pids):
    """What these processes have mapped from /dev/shm. Other jobs' files are no concern here."""
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    return {Path(line.split()[5]) for line in lines if " /dev/shm/" in line}


def wait_until(condition, what):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.005)


def is_marked_for_removal(segment):
    return int(segment[2], 8) & 0o1000


@pytest.mark.parametrize("moment", ["start-up", "traffic"])
def test_sigkill_leaves_nothing(run, tern, tmp_path, moment):
    command = [tern.tern_run, "--transports", "self,shm", "--timeout", 60]
    program = [tern.program("fault_node"), "endless_traffic"]
    # A rank that never calls MPI_Init keeps the other within it.
    if moment == "start-up":
        program = ["sh", "-c", '[ $PMIX_RANK = 0 ] && exec "$@"; exec sleep 60', "sh", *program]
    pids = set()
    with tern.start([*command, "-np", 2, *program], env={"TMPDIR": str(tmp_path)}) as job:
        try:
            wait_until(lambda: len(children_of(job.pid)) == 2, "both ranks run")
            pids = children_of(job.pid)
            wait_until(lambda: any(map(is_marked_for_removal, segments_of(pids))), "shm is set up")
            if moment == "traffic":
                assert any("in traffic" in line for line in job.stdout)
            files = files_of(pids)
        finally:
            job.kill()  # first, so that it cannot tidy up
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not segments_of(pids), "the segments are gone")
    assert not [file for file in files if file.exists()]
    run(tern, "traffic", "mixed_sizes")


@pytest.mark.parametrize("moment", ["idle", "in_rendezvous", "in_a_slot"])
@pytest.mark.parametrize("transports", ["self,shm", "self,tcp", "self,ompi_tcp", "self,ofi"])
def test_killed_rank_is_named(tern, tmp_path, moment, transports):
    """mpich PR 5923, ompi#11404"""
    if moment == "in_a_slot" and transports.endswith("tcp"):
        pytest.skip("tcp has no slots: the kernel copies")
    env = {"FI_PROVIDER": "tcp;ofi_rxm", "TMPDIR": str(tmp_path)}
    output = tern.job("fault_deaths", moment, transports=transports, env=env, timeout=20, ok=False)
    named = r"rank 1 with PID .* signal 9|(reach|connection to) rank 1 on"
    assert re.search(named, " ".join(output.split())), output
    pids = set(map(int, re.findall(r"process (\d+)", output)))
    wait_until(lambda: not segments_of(pids), "the segments are gone")
    assert pids and not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_another_user_cannot_attach(tern):
    if os.geteuid():
        pytest.skip("only root can act as another user")
    if Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]:
        pytest.skip("this user namespace has no other user")
    attach = "import ctypes, os, sys; libc = ctypes.CDLL(None, use_errno=True)\n"
    attach += "os.setgid(int(sys.argv[2])); os.setuid(int(sys.argv[2]))\n"
    attach += "libc.shmat(int(sys.argv[1]), None, 0o10000); print(os.strerror(ctypes.get_errno()))"
    command = [tern.tern_run, "--transports", "self,shm", "-np", 2]
    with tern.start([*command, tern.program("fault_node"), "endless_traffic"]) as job:
        try:
            assert any("in traffic" in line for line in job.stdout)
            segment = segments_of(children_of(job.pid))[0][1]
            said = [tern.run([sys.executable, "-c", attach, segment, user]) for user in (0, 65534)]
        finally:
            job.terminate()
    assert said == ["Success\n", "Permission denied\n"]
