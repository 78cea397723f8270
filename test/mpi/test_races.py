"""The programs with threads, under ThreadSanitizer."""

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


@pytest.mark.parametrize(
    ("words", "mca"),
    [(["soak"], {}), (["soak"], SCARCE), (["traffic", "threads"], {})],
    ids=["soak", "scarce_soak", "shared_requests"],
)
def test_no_race(race_checked, network, words, mca):
    """ompi#11428, ompi#594"""
    env = TSAN | {"SOAK_THREADS": "3", "SOAK_ROUNDS": "5"}
    network.run(race_checked, *words, mca=mca | UNBOUND, env=env)


def test_no_race_between_protocols(race_checked):
    env = TSAN | {"SOAK_THREADS": "3", "SOAK_ROUNDS": "5"}
    race_checked.job("soak", mca=UNBOUND | {"pml_tern_protocol": "alternate"}, env=env)


def test_no_race_between_rings(race_checked):
    race_checked.job("threads", mca=UNBOUND, env=TSAN)


def test_no_race_in_windows(race_checked, network):
    env = TSAN | {"THREADS": "1"}
    network.run(race_checked, "windows", "atomicity", "exclusion", mca=UNBOUND, env=env)
