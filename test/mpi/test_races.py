"""The programs with threads, under ThreadSanitizer."""

import json
import os
from pathlib import Path

import pytest

SUPPRESSIONS = Path(__file__).with_name("races-of-the-host.txt")
TSAN_OPTIONS = [
    f"suppressions='{SUPPRESSIONS}'",
    # Open MPI, PMIx and libfabric are not instrumented, so their own locks would go unseen.
    "ignore_noninstrumented_modules=1",
    # GCC 12's runtime guesses the bounds of a component's thread-local block from its address, and
    # now and then dies of a wrong guess. The block comes from malloc, which it follows anyway.
    "intercept_tls_get_addr=0",
]
# PMIx 5's shared store must be mapped at a fixed address, which ThreadSanitizer keeps for itself.
TSAN = {"TSAN_OPTIONS": " ".join(TSAN_OPTIONS), "PMIX_MCA_gds": "hash"}
UNBOUND = {"hwloc_base_binding_policy": "none"}
SCARCE = {"pml_tern_unexpected_budget": "16k", "pml_tern_map_entries": 1, "btl_tern_shm_rings": 1}


def tsan_on(network):
    """As a thread exits, glibc frees its stack's pages. If a registered buffer ends where that
    stack begins, the host's cache takes a mutex, and the detector of deadlocks crashes because it
    has already forgotten the thread. The other links keep that detector."""
    if not network.provider:
        return TSAN
    return TSAN | {"TSAN_OPTIONS": f"{TSAN['TSAN_OPTIONS']} detect_deadlocks=0"}


@pytest.mark.parametrize(
    ("words", "mca"),
    [(["soak"], {}), (["soak"], SCARCE), (["traffic", "threads"], {})],
    ids=["soak", "scarce_soak", "shared_requests"],
)
def test_no_race(race_checked, network, words, mca):
    """ompi#11428, ompi#594"""
    env = tsan_on(network) | {"SOAK_THREADS": "3", "SOAK_ROUNDS": "5"}
    network.run(race_checked, *words, mca=mca | UNBOUND, env=env)


@pytest.mark.parametrize("mca", [{}, SCARCE], ids=["soak", "scarce_soak"])
def test_no_race_with_progress_thread(race_checked, network, mca):
    """With one thread of the application's, only the progress lock keeps the two apart."""
    timeout = 60 + int(os.environ.get("SOAK_SECONDS", 0))
    moved = ["pml_tern_progress_thread_runs"] if network.packets else []
    options = {
        "mca": mca | UNBOUND,
        "env": tsan_on(network) | {"SOAK_ROUNDS": "15"},
        "timeout": timeout,
    }
    network.run(race_checked, "soak", moved=moved, **options)


@pytest.mark.parametrize("threads", ["0", "1"])
def test_no_race_with_absent_ranks(race_checked, network, threads):
    if not network.packets:
        pytest.skip("the progress thread calls no stock BTL")
    cases = "receiver_away", "cancels", "target_away"
    network.run(
        race_checked, "away", *cases, env=tsan_on(network) | {"THREADS": threads}, timeout=120
    )


def test_no_race_between_protocols(race_checked):
    env = TSAN | {"SOAK_THREADS": "3", "SOAK_ROUNDS": "5"}
    race_checked.job("soak", mca=UNBOUND | {"pml_tern_protocol": "alternate"}, env=env)


def test_no_race_between_rings(race_checked):
    race_checked.job("threads", mca=UNBOUND, env=TSAN)


@pytest.mark.usefixtures("without_progress_thread")
def test_no_race_in_windows(race_checked, network):
    """Beside other threads, what orders the progress thread's accesses to a window's memory may
    lie in the peer's process, where ThreadSanitizer does not see it."""
    env = tsan_on(network) | {"THREADS": "1"}
    network.run(race_checked, "windows", "atomicity", "exclusion", mca=UNBOUND, env=env)


def test_no_race_in_windows_with_progress_thread(race_checked, network):
    network.run(
        race_checked, "windows", "atomicity", "exclusion", mca=UNBOUND, env=tsan_on(network)
    )


def test_no_race_in_the_report(race_checked, tmp_path):
    mca = UNBOUND | {"pml_tern_report": "run.json"}
    race_checked.job("delays", "threads", mca=mca, env=TSAN, cwd=tmp_path)
    run = json.loads((tmp_path / "run.json").read_text())
    assert run["traffic"]["messages"] == 2 * 8 * 2 * 200
    assert all(rank["mpi_seconds"] > 0 for rank in run["ranks"])
