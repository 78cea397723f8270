"""The tests of test/mpi that take any transport, on each profile of the stand-in."""

import inspect
import runpy
from pathlib import Path

import pytest

# The name of a variant begins with its profile.
BY_DEFAULT = {
    "test_send_modes": ["*-default"],
    "test_forced_protocol": ["*-get", "*-put", "e810-copy", "mlx5-ib-split", "qedr-runt"],
    "test_many_to_many": ["*"],
    "test_random_traffic": ["*-tiny_pools-3"],
    "test_windows_with_threads": ["*"],
    "test_sanitized": ["*-traffic", "mlx5-ib-modes", "e810-truncation"],
    "test_windows_sanitized": ["mlx5-roce"],
    "test_datatypes": ["bnxt_re-default"],
    "test_traffic_at_start_and_end": ["mlx5-ib", "qedr"],
    "test_slow_receiver": ["e810"],
    "test_cancelled_send": ["mlx5-roce"],
    "test_transfer_ends_outside_mpi": ["mlx5-ib-auto", "e810-put", "qedr-get", "bnxt_re-copy"],
    "test_bursts_and_cancels_end_outside_mpi": ["mlx5-roce"],
    "test_one_sided_calls_end_outside_mpi": ["mlx5-ib", "qedr"],
    "test_first_contact_outside_mpi": ["mlx5-ib", "e810"],
    "test_collectives_and_files": ["bnxt_re-default"],
}

for module in ("point_to_point", "protocols", "jobs", "floods", "one_sided", "progress"):
    found = runpy.run_path(str(Path(__file__).parents[1] / "mpi" / f"test_{module}.py"))
    for name, test in found.items():
        if name.startswith("test_") and {"link", "network"} & {*inspect.signature(test).parameters}:
            globals()[name] = pytest.mark.by_default(*BY_DEFAULT.get(name, ()))(test)
del test
assert BY_DEFAULT.keys() <= globals().keys(), "a test of test/mpi has been renamed"


def test_spawned_job_shares_the_fabric(tern, cards):
    outcome = cards.run(tern, "communicators", "spawn_and_connect")
    assert len(outcome.processes) > 2
    assert all(tallies["rc_sends"] for _, tallies in outcome.processes)


@pytest.mark.by_default("mlx5-roce")
def test_windows_across_nodes(tern, cards, profile):
    cases = "atomicity", "exclusion"
    cards.run(tern, "windows", *cases, profile=profile, nodes=[2, 1], transports="self,shm,verbs")


@pytest.mark.by_default("bnxt_re")
def test_card_that_reads_buffers_late(tern, cards, profile):
    cards.run(tern, "traffic", "single", profile=profile, ranks=4, card={"latency_us": 50})
