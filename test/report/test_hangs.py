"""The hang report. ompi#6464, ompi#618, mpich#6131"""

import json
import re
import time

import pytest


@pytest.mark.parametrize("transports", ["self,shm", "self,tcp", "self,ompi_tcp", "self,ofi"])
def test_unlike_tags(hang, transports):
    env = {"FI_PROVIDER": "tcp;ofi_rxm"}
    with hang("unlike_tags", "--stall", "1", transports=transports, env=env) as job:
        report = job.report("wait for each other")
    early_reports = len(re.findall("Getting on|Not answering|outside MPI for", report))
    assert report.count("has made no progress") == 1 + early_reports
    assert "wait for each other: 0 -> 1 -> 0" in report
    assert "Rank 0 waits to send to rank 1, tag 41, 400000 bytes, on MPI_COMM_WORLD" in report
    assert "Rank 1 waits to receive from rank 0, tag 42, up to 400000 bytes, on MPI_COMM" in report
    assert "nearly matches: from rank 0, tag 41, 400000 bytes" in report


def test_unlike_tags_in_a_loop_of_tests(hang, sanitized):
    with hang("unlike_tags_polled", "--stall=1000 MS", build=sanitized) as job:
        report = job.report("wait for each other")
    assert "Rank 0 waits to send to rank 1, tag 41, 4 bytes" in report
    assert "Rank 1 waits to receive from rank 0, tag 42, up to 4 bytes" in report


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
    assert (
        "for tag 7 from any rank on back?[2Jwards, but rank 0 has sent that on MPI_COMM" in report
    )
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
    assert report.splitlines()[1].startswith("tern: rank 0 is computing or stuck outside MPI")
    assert "woke up" not in report


def test_job_goes_on(hang, tmp_path):
    with hang("late_sender", "--stall", "0.5") as job:
        job.awaited("Rank 1 waits to receive from rank 0, tag 7")
        (tmp_path / "reported").touch()
        assert job.process.wait(30) == 0


@pytest.mark.parametrize("transports", ["self,shm", "self,tcp", "self,ompi_tcp"])
def test_slow_job_gets_no_report(tern, transports):
    mca = {"pml_tern_stall": "1.5"}
    assert tern.job("hangs", "slow_but_moving", transports=transports, mca=mca) == ""


def test_stall_abort_spares_a_job_that_gets_on_and_ends_it_once_it_hangs(reported):
    """Rank 2 waits all the time. Nothing tells it when the two others stop, outside MPI."""
    run = reported("hangs", "busy_then_asleep", ranks=3, hangs=True)
    early, late = run.output.split("the pair is done\n")
    assert (
        early.startswith("tern: ranks 0-1 are getting on") and early.count("The job goes on") == 1
    )
    assert late.startswith("tern: rank 0 is computing or stuck outside MPI")


@pytest.mark.parametrize("attempt", range(6))
def test_stall_abort_with_most_ranks_in_finalize(hang, attempt):
    """With their fence open, mpirun crashes or hangs in about one such abort of three."""
    with hang("left_behind", "--stall", "0.5", "--stall-abort", ranks=6) as job:
        assert job.process.wait(60) == 117
    assert "finalized" not in job.log.read_text()


def test_stall_abort_needs_a_time(tern):
    command = [tern.tern_run, "--stall-abort", "-np", 2, tern.program("hangs"), "unreceived"]
    assert "as in --stall 10min" in tern.run(command, ok=False)
    assert "takes no value" in tern.run([tern.tern_run, "--stall-abort=60", "true"], ok=False)


def test_stall_abort_without_files(hang):
    with hang("ring", "--stall", "0.5", "--stall-abort") as job:
        assert job.process.wait(60) == 117
    assert "wait for each other: 0 -> 1 -> 0" in job.log.read_text()


@pytest.mark.parametrize("transports", ["self,shm", "self,tcp"])
def test_lock_on_a_named_window(reported, transports):
    """On tcp a lock is a command, and the wait for it comes in the flush."""
    run = reported("hangs", "lock_held", ranks=3, hangs=True, options=["--transports", transports])
    call = "MPI_Win_lock" if "shm" in transports else "MPI_Win_flush"
    assert run.output.startswith(
        "tern: deadlock: rank 1 holds a lock on the window halo, and is in"
    )
    assert f"  In {call}: rank 2\n" in run.output
    assert "Rank 2 waits for the lock of rank 0, on the window halo" in run.output
    assert run["hang"]["findings"][0]["ranks"] == [1]


def test_start_without_post(reported):
    output = reported("hangs", "no_post", hangs=True).output
    assert "rank 0 is in MPI_Win_complete" in output and "rank 1 in MPI_Win_fence" in output
    assert "Rank 0 waits for MPI_Win_post of rank 1, on the window halo" in output
    assert "from rank 0, in MPI_Barrier, up to 0 bytes, on the window halo" in output


def test_all_wait_for_any_rank(reported):
    (finding,) = reported("hangs", "all_take_any", hangs=True)["hang"]["findings"]
    assert (finding["kind"], finding["ranks"]) == ("unexplained", [])


def info(tern, pid, *more, **options):
    return tern.run([tern.tern_info, "--pid", pid, *more], **options)


def test_tern_info_asks_a_running_rank(hang, tern):
    with hang("ring", ranks=3) as job:
        job.awaited("process", 3)
        time.sleep(1)
        for _ in range(2):
            report = info(tern, job.process_of(1))
            assert "wait for each other: 0 -> 1 -> 2 -> 0\n" in report
            assert "Rank 1 waits to receive from rank 2, tag 7" in report
        assert "no progress" not in job.log.read_text()


def test_tern_info_asks_mpirun_and_a_rank_that_sleeps(hang, tern):
    with hang("absent_root", ranks=3) as job:
        sleeper = job.process_of(0)
        time.sleep(1)
        for pid in sleeper, job.process.pid:
            assert info(tern, pid).startswith("tern: rank 0 is computing or stuck outside MPI")
            answer = json.loads(info(tern, pid, "--json"))
            assert (answer["format_version"], answer["rank_count"]) == (1, 3)
            assert [(each["kind"], each["ranks"]) for each in answer["findings"]] == [
                ("outside", [0])
            ]
            assert [rank["waits_for"] for rank in answer["ranks"]] == [None, 0, 0]
            assert answer["ranks"][0]["pid"] == int(sleeper)
        assert "woke up" not in job.log.read_text()


def test_tern_info_on_a_job_that_gets_on(hang, tern):
    with hang("busy_for_ever") as job:
        answer = json.loads(info(tern, job.process_of(0), "--json"))
    assert [(each["kind"], each["ranks"]) for each in answer["findings"]] == [
        ("getting_on", [0, 1])
    ]


@pytest.mark.usefixtures("without_progress_thread")
def test_tern_info_on_a_rank_that_cannot_answer(hang, tern):
    with hang("absent_root") as job:
        assert "computes, or is stuck outside MPI" in info(tern, job.process_of(0), ok=False)
        assert info(tern, job.process.pid).startswith("tern: rank 0 is not answering")


def test_tern_info_on_no_rank(tern):
    with tern.start(["sleep", "60"]) as other:
        assert "is no rank of a job on tern" in info(tern, other.pid, ok=False)
        other.kill()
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
