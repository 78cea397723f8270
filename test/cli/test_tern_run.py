"""tern-run, as people type it."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

SHOW_SELECTION = ["sh", "-c", 'echo "selected $OMPI_MCA_pml $OMPI_MCA_btl"']
SHOW_ARGUMENTS = ["printf", "<%s>"]
SHOW_PARENTS_FILES = ["sh", "-c", "readlink /proc/$PPID/fd/* || true"]


def tern_run(build, *words, **options):
    return build.run([build.tern_run, *words], timeout=60, **options)


def traffic(build):
    return [build.program("fault_traffic"), "open_tallies", "mixed_sizes", "print_tallies"]


def ran_on_tern(output):
    return re.search(r"tally pml_tern_medium_messages [1-9]", output)


@pytest.mark.parametrize(
    ("words", "btls"),
    [
        ([], "tern_self,tern_shm,tern_ofi,tern_verbs,tern_tcp"),
        (["--transports", "Verbs"], "tern_self,tern_verbs"),
        (["--transports", "OFI"], "tern_self,tern_ofi"),
        (["--transports", "self,shm"], "tern_self,tern_shm"),
        (["--transports=self,shm"], "tern_self,tern_shm"),
        (["-transports", "shm"], "tern_self,tern_shm"),
        (["--transports", " Self, SHM ,TCP, "], "tern_self,tern_shm,tern_tcp"),
        (["--transports", "shm tcp shm"], "tern_self,tern_shm,tern_tcp"),
        (["--transports", "tern_self,TERN_shm"], "tern_self,tern_shm"),
        (["-x", "HOME", "--mca", "a", "b", "--transports", "tcp"], "tern_self,tern_tcp"),
        (["--transports", "tern_tcp"], "tern_self,tern_tcp"),
        (["--transports", "shm,OMPI_tcp"], "tern_self,tern_shm,tcp"),
        (["--transports", "tcp,ompi_tcp"], "tern_self,tern_tcp,tcp"),
        (["--mca", "btl", "self,tcp"], "self,tcp"),
    ],
)
def test_transports(tern, words, btls):
    assert f"selected tern {btls}\n" in tern_run(tern, "-np", 1, *words, *SHOW_SELECTION)


def test_stock_shared_memory(tern):
    name = "vader" if "btl:vader" in tern.run([tern.ompi_info, "--parsable"]) else "sm"
    output = tern_run(tern, "-np", 1, "--transports", name, *SHOW_SELECTION)
    assert f"selected tern tern_self,{name}\n" in output


@pytest.mark.parametrize(
    "env", [{}, {"OMPI_MCA_pml": "ob1"}, {"OMPI_MCA_ompi_pml": "ob1"}, {"OMPI_MCA_pml": "^tern"}]
)
def test_job_runs_on_tern_whatever_the_environment_says(tern, env):
    assert ran_on_tern(tern_run(tern, "-np", 2, *traffic(tern), env=env))


@pytest.mark.parametrize("option", ["--help", "-h"])
def test_help(tern, option):
    output = tern_run(tern, option)
    assert output.startswith("Usage: tern-run")
    assert "--transports LIST" in output


def test_version(tern):
    assert re.fullmatch(r"tern [\d.]+, for Open MPI [\d.]+(rc\d+)?\n", tern_run(tern, "--version"))


def test_arguments_after_the_program_reach_it_untouched(tern):
    words = ["--help", "--transports", "x", "--version", "a  b", "it's", '"q"', "$HOME", "*", "ü"]
    output = tern_run(tern, "-np", 1, *SHOW_ARGUMENTS, *words)
    assert "".join(f"<{word}>" for word in words) in output


@pytest.mark.usefixtures("several_programs")
def test_several_programs(tern):
    first, second = ([*SHOW_ARGUMENTS, word] for word in ["--help", "--transports"])
    output = tern_run(tern, "-np", 1, *first, ":", "-np", 2, *second)
    assert (output.count("<--help>"), output.count("<--transports>")) == (1, 2)
    assert ran_on_tern(tern_run(tern, "-np", 1, *traffic(tern), ":", "-np", 1, *traffic(tern)))


def test_exit_status_passes_through(tern):
    with tern.start([tern.tern_run, "--timeout", 60, "-np", 1, "sh", "-c", "exit 37"]) as job:
        job.communicate()
    assert job.returncode == 37


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_sigterm_ends_the_ranks(tern):
    program = ["sh", "-c", "echo $$; exec sleep 90"]
    with tern.start([tern.tern_run, "--timeout", 60, "-np", 1, *program]) as job:
        rank_pid = int(job.stdout.readline())
        assert is_running(rank_pid)
        os.kill(job.pid, signal.SIGTERM)
        job.communicate(timeout=30)
    assert job.returncode != 0
    deadline = time.monotonic() + 10
    while is_running(rank_pid):
        assert time.monotonic() < deadline, "the rank has outlived tern-run"
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("words", "cause", "remedy"),
    [
        (["--transports", "self,smh"], 'no transport "smh"', "self,shm"),
        (["--transports", "ompi-tcp"], 'no transport "ompi-tcp"', "ompi_tcp"),
        (["--transports", " , "], "is empty", "--transports self,shm"),
        (["--transports"], "needs a list", "--transports self,shm"),
        (["--mca", "pml", "ob1"], 'sets pml to "ob1"', "plain mpirun"),
        (["-gmca", "ompi_pml", "ob1,tern"], 'sets pml to "ob1,tern"', "plain mpirun"),
        (["-x", "OMPI_MCA_pml=ob1"], 'sets pml to "ob1"', "plain mpirun"),
        (["--transports", "shm", "--mca", "btl", "tcp"], "both choose", "Take one"),
    ],
)
def test_refusal_names_cause_and_remedy(tern, words, cause, remedy):
    output = tern_run(tern, *words, "-np", 1, *SHOW_SELECTION, ok=False)
    assert cause in output
    assert remedy in output
    assert "selected" not in output


def test_no_program(tern):
    assert "no program to run" in tern_run(tern, ok=False)


def test_unreachable_peer(tern):
    output = tern_run(tern, "--transports", "self", "-np", 2, *traffic(tern), ok=False)
    assert re.search(r"no transport from rank (0 on \S+ to rank 1|1 on \S+ to rank 0) on", output)
    assert "tern-run --transports self,shm,tcp" in output


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["--transports", "tcp"], "tcp"),
        (["--transports", "ompi_tcp"], "ompi_tcp"),
        (["--transports", "ompi_tcp,tcp"], "tcp"),
        (["--mca", "btl", "self,tcp"], "ompi_tcp"),
        (["--mca", "btl", "tern_self,tern_tcp"], "tcp"),
    ],
)
def test_each_tcp_has_its_name_and_is_no_slow_path(tern, words, name):
    mca = tern.mca_words({"pml_tern_verbose": 1, "pml_tern_slow_path": "error"})
    moved = ["pml_tern_messages_on_tcp", "pml_tern_bytes_on_tcp"]
    if name == "tcp":
        moved += ["pml_tern_bytes_on_tern_tcp", "btl_tern_tcp_packets"]
    command = [tern.tern_run, *words, *mca, "-np", 2, tern.program("fault_exchange")]
    output = tern.run(command, env={"MOVED_COUNTERS": " ".join(moved)})
    assert re.fullmatch(rf"tern: \S+ to \S+: {name}\n", output)


@pytest.fixture
def without_need_of_epoll(release):
    if release != 4:
        pytest.skip("Open MPI 5.0 needs epoll")


@pytest.mark.usefixtures("without_need_of_epoll")
@pytest.mark.parametrize(
    ("words", "env", "uses_epoll"),
    [
        ([], {}, False),
        (["--mca", "opal_event_include", "epoll"], {}, True),
        ([], {"OMPI_MCA_opal_event_include": "epoll"}, True),
    ],
    ids=["unset", "command_line", "environment"],
)
def test_mpirun_uses_epoll_only_if_asked(tern, words, env, uses_epoll):
    """With epoll, PMIx can miss a spawned rank."""
    output = tern_run(tern, "-np", 1, *words, *SHOW_PARENTS_FILES, env=env)
    assert "socket:" in output
    assert ("eventpoll" in output) == uses_epoll


@pytest.mark.usefixtures("without_need_of_epoll")
def test_a_rank_starts_though_its_wrapper_asks_for_epoll(tern):
    wrapper = ["env", "OMPI_MCA_opal_event_include=epoll"]
    assert ran_on_tern(tern_run(tern, "-np", 2, *wrapper, *traffic(tern)))
