"""Each fault of buggy_halo.c is laid to the right rank and line, and to no other."""

import re

import pytest


@pytest.fixture
def at(line_of):
    return lambda name: line_of("buggy_halo.c", name)


def conclusion_of(run, suspects):
    """It is the first line that the job prints, and the first in each file."""
    (finding,) = run["hang"]["findings"]
    assert sorted(finding["ranks"]) == suspects
    assert run.output.startswith(f"tern: {finding['text']}\n")
    assert run["verdict"][0].endswith(finding["text"])
    assert " ".join(run.screen.split()).startswith(run["verdict"][0][:150])
    assert run.output.count("The job ends, with status 117") >= 1
    return finding["text"]


def test_sends_before_receives(reported, at):
    run = reported("buggy_halo", "sendsend", ranks=4, hangs=True)
    assert conclusion_of(run, [0, 1, 2, 3]) == (
        f"deadlock: each rank of a cycle is in MPI_Send, called by solve at {at('send')}. "
        "These ranks wait for each other: 0 -> 1 -> 2 -> 3 -> 0"
    )
    assert "  In MPI_Send: ranks 0-3\n" in run.output
    assert run["total"]["waiting_seconds"] > run["total"]["moving_seconds"]


@pytest.mark.parametrize("doubles", [10, 20000])
@pytest.mark.parametrize(("fault", "call"), [("tag", "Waitall"), ("test", "Testall")])
def test_wrong_tag(reported, at, fault, call, doubles):
    run = reported("buggy_halo", fault, doubles, ranks=4, hangs=True)
    assert conclusion_of(run, [0, 3]).startswith(
        f"deadlock: rank 0 waits in MPI_{call}, called by exchange at {at(call.lower())}, "
        "for tag 1 from rank 3 on an unnamed Cartesian communicator of 4 ranks, "
        "but rank 3 has sent tag 2."
    )


@pytest.mark.parametrize("transports", ["shm", "tcp", "ofi"])
def test_endless_loop(reported, at, transports, each_build):
    options = {"options": ["--transports", transports], "env": {"FI_PROVIDER": "tcp;ofi_rxm"}}
    run = reported("buggy_halo", "spin", ranks=4, hangs=True, build=each_build, **options)
    assert conclusion_of(run, [2]) == (
        f"rank 2 is computing or stuck outside MPI, in go_wrong at {at('spin')}, while "
        f"ranks 0-1, 3 wait for it in MPI_Allreduce, called by solve at {at('allreduce')}."
    )
    assert "nearly matches" not in run.output
    assert [late["rank"] for late in run["late_ranks"]] == [2]
    for rank in run["hang"]["ranks"]:
        assert f"(process {rank['pid']} on {rank['host']})" in run.output
    functions = [frame["function"] for frame in run["hang"]["ranks"][2]["frames"]]
    assert functions == ["go_wrong", "solve", "main"]


@pytest.mark.usefixtures("without_progress_thread")
def test_endless_loop_with_no_thread_to_answer(reported):
    run = reported("buggy_halo", "spin", ranks=4, hangs=True)
    assert conclusion_of(run, [2]).startswith("rank 2 is not answering, so computing or stuck")
    assert [rank["rank"] for rank in run["ranks"]] == [0, 1, 3]
    assert [late["rank"] for late in run["late_ranks"]] == [2]


def test_other_collective(reported, at):
    run = reported("buggy_halo", "coll", ranks=4, hangs=True)
    assert conclusion_of(run, [2]).startswith(
        f"deadlock: rank 2 is in MPI_Bcast, called by go_wrong at {at('bcast')}, while "
        f"ranks 0-1, 3 wait for it in MPI_Allreduce, called by solve at {at('allreduce')}."
    )
    assert "nearly matches" not in run.output


def test_early_end(reported, at):
    run = reported("buggy_halo", "early", ranks=4, hangs=True)
    assert conclusion_of(run, [2]).startswith(
        f"rank 2 is already in MPI_Finalize, called by main at {at('finalize')}, while "
        "ranks 0-1, 3 wait for it"
    )


def test_receive_on_a_subcommunicator(reported, at):
    run = reported("buggy_halo", "sub", ranks=4, hangs=True)
    assert conclusion_of(run, [0]).startswith(
        f"deadlock: rank 0 is in MPI_Recv, called by go_wrong at {at('recv')}, while ranks 1-3 "
    )
    assert re.search(
        r"rank 0 \(2 in the job\), tag 9, .* unnamed split communicator of 2", run.output
    )


def test_barrier_under_a_lock(reported, at, each_build):
    run = reported("buggy_halo", "rma", ranks=4, hangs=True, build=each_build)
    (holder,) = [rank["rank"] for rank in run["hang"]["ranks"] if rank["call"] == "MPI_Barrier"]
    conclusion = conclusion_of(run, [holder])
    assert conclusion.startswith(
        f"deadlock: rank {holder} holds a lock on an unnamed window of 4 ranks, and is in "
        f"MPI_Barrier, called by go_wrong at {at('barrier')}, while"
    )
    assert f"wait for it in MPI_Win_lock, called by go_wrong at {at('lock')}." in conclusion


def test_imbalance(reported, at):
    run = reported("buggy_halo", "imbalance", ranks=4)
    waiting, place = run.screen.splitlines()[:2]
    assert re.fullmatch(r"\d\d% of the time went to waiting, \d+% of that for rank 2\.", waiting)
    assert place.startswith("The ranks waited longest in MPI_Allreduce")
    assert run["verdict"][1].endswith(f"called by solve at {at('allreduce')}.")
    assert [late["rank"] for late in run["late_ranks"]] == [2]
    (advice,) = run["advice"]
    assert re.findall(r"rank \d", advice) == ["rank 2"]


def test_puts_are_counted(reported):
    traffic = reported("buggy_halo", "rmatraffic", ranks=4)["traffic"]
    size = 4 * 100 * 20000 * 8
    assert traffic["one_sided"] == [{"name": "puts", "messages": 400, "bytes": size}]
    assert size <= traffic["bytes"] < size + 100000
    assert traffic["communicators"][0]["name"] == "an unnamed window of 4 ranks"
    heavy = [(cell["from"], cell["to"]) for cell in traffic["cells"] if cell["bytes"] >= size / 4]
    assert heavy == [(0, 1), (1, 2), (2, 3), (3, 0)]
