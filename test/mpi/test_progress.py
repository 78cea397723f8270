"""Transfers end although a rank, or both, make no MPI call until the peer has sent a signal."""

import pytest

AWAY = "receiver_away", "sender_away", "both_away"
OTHERS = "held_sends", "full_rings_and_credits", "buffered_sends", "cancels", "both_computing"
ONE_SIDED = "target_away", "origin_away"
PROTOCOLS = ["auto", "medium", "copy", "get", "put", "split", "runt"]


def run(build, network, *cases, moves_bytes=True, **options):
    if not network.packets:
        pytest.skip("the progress thread calls no stock BTL")
    moved = [network.packets, "pml_tern_progress_thread_runs"]
    moved += ["pml_tern_progress_thread_bytes"] * moves_bytes
    return network.run(build, "away", *cases, moved=moved, **options)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_transfer_ends_outside_mpi(tern, network, protocol):
    run(tern, network, *AWAY, mca={"pml_tern_protocol": protocol})


def test_bursts_and_cancels_end_outside_mpi(tern, network):
    run(tern, network, *OTHERS)


def test_one_sided_calls_end_outside_mpi(tern, network):
    run(tern, network, *ONE_SIDED)


def test_first_contact_outside_mpi(tern, network):
    run(tern, network, "first_contact", ranks=4, moves_bytes=False)


def test_progress_beside_threads(tern, network):
    run(tern, network, *AWAY, *OTHERS, *ONE_SIDED, env={"THREADS": "1"}, timeout=120)


def test_progress_sanitized(sanitized, network):
    run(sanitized, network, "both_away", "held_sends", "cancels", *ONE_SIDED, timeout=120)


def test_progress_without_cma(tern):
    tern.job("away", *AWAY, *OTHERS, *ONE_SIDED, mca={"btl_tern_shm_cma": "false"})


def test_flood_to_absent_rank_stays_within_budget(tern, network):
    mca = {"pml_tern_unexpected_budget": "256k"}
    run(tern, network, "flood_stays_within_budget", mca=mca, moves_bytes=False)


@pytest.mark.usefixtures("cma_allowed")
@pytest.mark.parametrize("protocol", ["auto", "alternate"])
def test_blocked_sender_does_the_copying(tern, protocol):
    tern.job("away", "blocked_sender_copies", mca={"pml_tern_protocol": protocol})
