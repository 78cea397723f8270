"""The hang report. ompi#6464, ompi#618, mpich#6131"""

import re
import time
from contextlib import contextmanager

import pytest


class Job:
    def __init__(self, log):
        self.log = log

    def awaited(self, pattern, count=1):
        """All that has been printed, once it has so many matches."""
        deadline = time.monotonic() + 120
        while len(re.findall(pattern, output := self.log.read_text())) < count:
            assert time.monotonic() < deadline, f"waited in vain for {pattern}:\n{output}"
            time.sleep(0.05)
        return output

    def report(self, pattern="no progress"):
        """A rank that began to wait much later than the others follows with a report of its own."""
        self.awaited(pattern)
        time.sleep(0.3)  # for the rest of it, and for any second one
        return self.log.read_text()

    def process_of(self, rank):
        pattern = rf"process {rank} (\d+)"
        return re.search(pattern, self.awaited(pattern))[1]


@pytest.fixture
def hang(tern, tmp_path):
    @contextmanager
    def start(case, *options, ranks=2, transports="self,shm", build=tern, env=None):
        command = [build.tern_run, *(["--transports", transports] if transports else []), *options]
        command += ["-np", ranks, build.program("hangs"), case]
        redirected = ["sh", "-c", 'exec "$@" >log 2>&1', "sh", *command]
        (tmp_path / "log").touch()
        with build.start(redirected, env, cwd=tmp_path) as process:
            job = Job(tmp_path / "log")
            job.process = process
            try:
                yield job
            finally:
                process.terminate()

    return start


@pytest.mark.parametrize("transports", ["self,shm", "self,tcp", "self,ompi_tcp", "self,ofi"])
def test_unlike_tags(hang, transports):
    env = {"FI_PROVIDER": "tcp;ofi_rxm"}
    with hang("unlike_tags", "--stall", "1", transports=transports, env=env) as job:
        report = job.report("wait for each other")
    early_reports = len(re.findall("Getting on|Not answering", report))
    assert report.count("has made no progress") == 1 + early_reports
    assert "wait for each other: 0 -> 1 -> 0" in report
    assert "Rank 0 waits to send to rank 1, tag 41, 400000 bytes, on MPI_COMM_WORLD" in report
    assert "Rank 1 waits to receive from rank 0, tag 42, up to 400000 bytes, on MPI_COMM" in report
    assert "nearly matches: from rank 0, tag 41, 400000 bytes" in report


def test_unlike_tags_in_a_loop_of_tests(hang, sanitized):
    with hang("unlike_tags_polled", "--stall=1000 MS", build=sanitized) as job:
        job.awaited("pending send")
        report = job.report("posted receive")
    assert "pending send: to rank 1, tag 41, 4 bytes" in report
    assert "posted receive: from rank 0, tag 42, up to 4 bytes" in report


def test_ring_of_three(hang):
    with hang("ring", "--mca", "pml_tern_stall", "0.5", ranks=3) as job:
        job.awaited("wait for each other: 0 -> 1 -> 2 -> 0\n")


def test_slow_start_is_no_stall(tern):
    options = {"mca": {"pml_tern_stall": "1"}, "env": {"SLOW_START": "1"}}
    output = tern.job("hangs", "unreceived", **options)
    assert "slow to start" in output and "no progress" not in output


def test_wrong_communicator(hang):
    with hang("wrong_communicator", "--stall", "1") as job:
        job.awaited("Rank 0 waits")
        report = job.report("Rank 1 probes")
    assert "Rank 0 waits to receive from rank 1, in MPI_Barrier" in report
    assert "Rank 1 probes for a message from any rank, tag 7, on back?[2Jwards" in report
    assert "nearly matches: from rank 0, tag 7, 8 bytes, on MPI_COMM_WORLD" in report


@pytest.mark.parametrize("lag", [0, 150])
@pytest.mark.usefixtures("without_progress_thread")
def test_gap(hang, tern, lag):
    """With a lag, the transport is busy before a question shows, as when it has to connect."""
    path = {"OMPI_MCA_mca_base_component_path": f"{tern.folder}/test/support/.libs:SYSTEM_DEFAULT"}
    options = ["--stall", "3" if lag else "1", "--mca", "btl", "tern_self,chaos,tern_shm"]
    options += ["--mca", "btl_chaos_lag", lag]
    with hang("withheld", *options, transports=None, env=path) as job:
        report = job.report("Rank 1 waits")
    if lag:
        assert "Getting on" not in report
    assert re.search(r"gap: numbers (\d+) to \1 from rank 0 on MPI_COMM_WORLD are missing", report)


def test_like_reports_are_folded_and_long_queues_summarised(hang):
    with hang("absent_root", "--stall", "2", ranks=24) as job:
        report = job.report()
        time.sleep(3)
        assert job.log.read_text() == report
    assert report.count("\n") < 25
    assert "So do 21 more: ranks 3-23. They wait for rank 0" in report
    assert "posted receive: and 998 more" in report
    assert "nearly matches: and 997 more" in report
    assert "computing or stuck outside MPI: rank 0" in report


def test_job_goes_on(hang, tmp_path):
    with hang("late_sender", "--stall", "0.5") as job:
        job.awaited("Rank 1 waits to receive from rank 0, tag 7")
        (tmp_path / "reported").touch()
        assert job.process.wait(30) == 0


@pytest.mark.parametrize("transports", ["self,shm", "self,tcp", "self,ompi_tcp"])
def test_slow_job_gets_no_report(tern, transports):
    mca = {"pml_tern_stall": "1.5"}
    assert tern.job("hangs", "slow_but_moving", transports=transports, mca=mca) == ""


def info(tern, pid, **options):
    return tern.run([tern.tern_run.with_name("tern-info"), "--pid", pid], **options)


def test_tern_info_asks_a_running_rank(hang, tern):
    with hang("ring", ranks=3) as job:
        job.awaited("process", 3)
        time.sleep(1)
        for _ in range(2):
            report = info(tern, job.process_of(1))
            assert "wait for each other: 0 -> 1 -> 2 -> 0\n" in report
            assert "Rank 1 waits to receive from rank 2, tag 7" in report
        assert "no progress" not in job.log.read_text()


def test_tern_info_on_a_rank_that_computes_and_on_no_rank(hang, tern):
    with hang("absent_root") as job:
        assert "computes, or is stuck outside MPI" in info(tern, job.process_of(0), ok=False)
        assert "is no rank of a job on tern" in info(tern, job.process.pid, ok=False)
    assert "--pid needs the number of a process" in info(tern, "12x", ok=False)


def test_unreceived_messages_pass_in_silence(tern):
    assert tern.job("hangs", "unreceived") == ""
    assert tern.job("communicators", "stale") == ""


@pytest.mark.parametrize("mca", [{"stall": "1h"}, {"report": "page.html"}, {"verbose": 1}], ids=str)
def test_unreceived_messages_are_mentioned_once_in_a_diagnosis(tern, mca, tmp_path):
    mca = {f"pml_tern_{name}": value for name, value in mca.items()}
    output = tern.job("hangs", "unreceived", mca=mca, cwd=tmp_path)
    assert re.sub(r"tern: \S+ to \S+: shm\n", "", output) == (
        "tern: rank 1 ends with messages that it never received: 3, "
        "the first from rank 0 of MPI_COMM_WORLD, with tag 41.\n"
    )


@pytest.mark.parametrize("value", ["soon", "-1", "1,5"])
def test_bad_time_is_refused(tern, value):
    output = tern.run([tern.tern_run, f"--stall={value}", "-np", 1, "true"], ok=False)
    assert f'"{value}"' in output and "such as 10, 2.5s" in output
