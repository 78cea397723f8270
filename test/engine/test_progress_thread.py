"""The progress thread is invisible, cheap when idle, and can be done without."""

import pytest

RUNS = "pml_tern_progress_thread_runs"
COUNTERS = f"{RUNS} pml_tern_progress_thread_wakeups pml_tern_progress_thread_bytes"
EACH_TRANSPORT = pytest.mark.parametrize("transports", ["self,shm", "self,tcp"])


def job(tern, *cases, **options):
    return tern.job("progress_thread", *cases, timeout=60, **options)


@pytest.mark.parametrize(("transports", "threads"), [("self,shm", 2), ("self,tcp", 1)])
def test_it_is_on_by_default_and_blocks_signals(tern, transports, threads):
    env = {"EXPECTED_THREADS": str(threads), "MOVED_COUNTERS": RUNS}
    job(tern, "exchange", "children", "threads_and_their_signals", transports=transports, env=env)


@pytest.mark.parametrize("word", ["off", " OFF ", "false", "0"])
def test_off(tern, word):
    env = {"EXPECTED_THREADS": "0", "STILL_COUNTERS": COUNTERS}
    mca = {"pml_tern_progress_thread": word}
    job(tern, "exchange", "threads_and_their_signals", mca=mca, env=env)


@pytest.mark.parametrize("refused", [1, 2])
def test_job_runs_if_no_thread_can_be_made(tern, refused):
    env = {"REFUSED_THREAD": str(refused), "EXPECTED_THREADS": str(refused - 1)}
    assert not job(tern, "exchange", "threads_and_their_signals", env=env)


def test_job_runs_without_membarrier(tern):
    rank = [tern.program("cli_without_sharing"), "membarrier", tern.program("progress_thread")]
    env = {"STILL_COUNTERS": COUNTERS}
    assert not tern.run([tern.tern_run, "-np", 2, *rank, "exchange"], env=env, timeout=60)


@EACH_TRANSPORT
@pytest.mark.parametrize("mca", [{}, {"coll_adapt_priority": 100}], ids=["libnbc", "adapt"])
def test_it_runs_no_callback(tern, transports, mca):
    env = {"MOVED_COUNTERS": COUNTERS}
    job(tern, "callbacks_wait_for_application", transports=transports, mca=mca, env=env)


@EACH_TRANSPORT
def test_it_rarely_wakes_in_vain(tern, transports):
    job(tern, "idle_thread_rarely_wakes", "unexpected_messages_rarely_wake", transports=transports)


def test_it_keeps_away_from_the_windows_of_the_host(tern):
    host = "pt2pt" if tern.configured("MPI_VERSION").startswith("4.") else "rdma"
    job(tern, "window_of_the_host_ends_it", mca={"osc": host})


@pytest.mark.usefixtures("full_installation")
def test_it_moves_messages_under_valgrind(tern):
    rank = ["valgrind", "-q", tern.program("away"), "cancels", "held_sends"]
    output = tern.run([tern.tern_run, "-np", 2, *rank], timeout=240)
    assert "progress_" not in output and "unhandled" not in output, output
