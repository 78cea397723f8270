"""The times and the blame agree with the delays that a program has put in."""

import re
import subprocess
from pathlib import Path

import pytest


def measured(run, what):
    """What the program itself has measured, by rank."""
    found = re.findall(rf"rank (\d+).* {what} ([\d.]+)", run.output)
    return [float(seconds) for _, seconds in sorted(found)]


def near(seconds):
    return pytest.approx(seconds, rel=0.1)


def waits_of(run, rank):
    """Those above a twentieth of the run. A loaded machine adds shorter ones."""
    waits = run["ranks"][rank]["waited_for"]
    return {w["rank"]: w["seconds"] for w in waits if w["seconds"] > run["run_seconds"] / 20}


def site_of(run, place):
    (site,) = [s for s in run["call_sites"] if f"{Path(s['file']).name}:{s['line']}" == place]
    return site


def check_chain(run):
    first, second, _ = measured(run, "slept")
    assert waits_of(run, 0) == {1: near(second)}
    assert waits_of(run, 1) == {0: near(first)}
    assert waits_of(run, 2) == {0: near(first), 1: near(second)}
    ranks = run["ranks"]
    assert [rank["wall_seconds"] for rank in ranks] == near(measured(run, "ran"))
    assert [rank["waiting_seconds"] for rank in ranks] == near([second, first, first + second])
    assert [rank["caused_seconds"] for rank in ranks[:2]] == near([2 * first, 2 * second])
    assert [rank["computing_seconds"] for rank in ranks[:2]] == near([first, second])
    assert ranks[2]["caused_seconds"] < second / 10


@pytest.mark.parametrize("transports", ["shm", "tcp"])
def test_chain_of_three(reported, line_of, transports):
    run = reported("delays", "chain", ranks=3, options=["--transports", transports])
    check_chain(run)
    first, second, _ = measured(run, "slept")
    site = site_of(run, line_of("delays.c", "chain"))
    assert (site["call"], site["function"], site["longest_rank"]) == ("MPI_Recv", "chain", 2)
    assert site["seconds"] == near(2 * first + second)
    assert {part["late_rank"] for part in run["course"]} >= {0, 1}


def test_chain_on_clocks_that_differ(reported, tmp_path):
    """Each rank has a time namespace, so its clock is as far off as another node's would be."""
    if subprocess.run(["unshare", "--time", "true"], capture_output=True, check=False).returncode:
        pytest.skip("cannot make a time namespace")
    wrapper = ["sh", "-c", 'exec unshare --time --fork --monotonic "${PMIX_RANK}1000" "$@"', "sh"]
    check_chain(
        reported("delays", "chain", ranks=3, options=["--transports", "tcp"], wrapper=wrapper)
    )


def test_allreduce(reported, each_build):
    run = reported("delays", "allreduce_in_turns", ranks=5, build=each_build)
    slept = measured(run, "slept")
    for rank in range(5):
        assert waits_of(run, rank) == {late: near(slept[late]) for late in {0, 3} - {rank}}
    assert run["total"]["waiting_seconds"] == near(4 * sum(slept))
    assert [(late["rank"], late["seconds"]) for late in run["late_ranks"]] == [
        (3, near(4 * slept[3])),
        (0, near(4 * slept[0])),
    ]
    assert run["verdict"][0].endswith("% of that for ranks 0, 3.")


WAYS = "receive_any probe_any wait_any wait_persistent late_receiver nonblocking_collective fence"


@pytest.mark.parametrize("way", [*WAYS.split(), "late_to_finalize"])
def test_every_way_to_wait(reported, way):
    run = reported("delays", way)
    assert waits_of(run, 0) == {1: near(measured(run, "slept")[1])}
    assert waits_of(run, 1) == {}


@pytest.mark.parametrize("way", ["test_in_a_loop", "duplicate"])
def test_polling(reported, way):
    """A rank that loses its core between two polls seems to compute."""
    run = reported("delays", way)
    assert waits_of(run, 0)[1] > measured(run, "slept")[1] / 3
    assert [late["rank"] for late in run["late_ranks"]] == [1]


def test_moving_bytes_is_no_waiting(reported):
    run = reported("delays", "long_messages")
    assert run["total"]["moving_seconds"] > 0.8 * run["total"]["wall_seconds"]
    assert run["late_ranks"] == run["advice"] == []


def test_balanced_run_gets_no_advice(reported):
    run = reported("delays", "balanced", ranks=4)
    assert run["late_ranks"] == run["advice"] == []
    assert "for rank" not in run["verdict"][0]
    assert "Nothing in these numbers calls for a change" in run.page.read_text()


def test_one_rank(reported):
    run = reported("delays", "balanced", ranks=1)
    assert run["total"]["computing_seconds"] == near(measured(run, "slept")[0])
    assert run["advice"] == []
