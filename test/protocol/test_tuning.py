"""Traffic is right whatever the tuners choose, and the settings still come before them."""

import os

import pytest

OWN_CORES = {"mpi_yield_when_idle": 0}
ALTERNATE = {"pml_tern_protocol": "alternate"}
CHOSEN = "pml_tern_chosen_copies pml_tern_chosen_gets pml_tern_chosen_splits"
MOVED = "pml_tern_copied_bytes pml_tern_got_bytes pml_tern_put_bytes"


@pytest.mark.parametrize("mca", [{}, ALTERNATE], ids=["auto", "alternate"])
def test_both_ranks_send_64_kib_before_they_receive(tern, mca):
    env = {"MOVED_COUNTERS": "pml_tern_chosen_gets"} if mca else {}
    tern.job("tuned", "both_send_first", mca=mca, env=env, timeout=60)


def test_every_protocol_is_tried_with_floating_point_traps_on(tern):
    env = {"MOVED_COUNTERS": f"{CHOSEN} {MOVED} pml_tern_timed_messages"}
    tern.job("tuned", "with_traps_on", "growing_sizes", mca=OWN_CORES, env=env, timeout=60)


@pytest.mark.parametrize(
    "words", [["modes"], ["truncation"], ["datatypes"], ["cancel"], ["tuned", "growing_sizes"]]
)
def test_a_change_of_mind_at_every_message(each_build, words):
    env = {"MOVED_COUNTERS": "pml_tern_chosen_gets"}
    each_build.job(*words, mca=ALTERNATE, env=env, timeout=120)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_change_of_mind_in_random_traffic(tern, threads):
    env = {"SOAK_THREADS": threads, "SOAK_ROUNDS": "20", "MOVED_COUNTERS": CHOSEN}
    mca = ALTERNATE | {"hwloc_base_binding_policy": "none", "pml_tern_unexpected_budget": "256k"}
    tern.job("soak", ranks=3, mca=mca, env=env, timeout=120)


@pytest.mark.parametrize(
    "mca", [{"pml_tern_protocol": "copy"}, {"pml_tern_zero_copy_from": "1m"}], ids=["copy", "from"]
)
def test_settings_come_before_the_tuner(tern, mca):
    env = {"STILL_COUNTERS": f"{CHOSEN} btl_tern_shm_cma_bytes"}
    tern.job("tuned", "growing_sizes", mca=mca, env=env, timeout=60)


def test_ranks_that_share_cores_get_what_has_no_room(tern):
    env = {
        "MOVED_COUNTERS": "pml_tern_chosen_copies pml_tern_chosen_gets",
        "STILL_COUNTERS": "pml_tern_timed_messages",
    }
    tern.job("tuned", "growing_sizes", mca={"mpi_yield_when_idle": 1}, env=env, timeout=60)


def test_one_rank_chooses_for_both_sides_of_an_exchange(tern):
    tern.job("tuned", "lower_rank_chooses", mca=OWN_CORES, timeout=60)


def test_synchronous_sends_taken_from_the_ring(tern):
    tern.job("tuned", "synchronous_ping_pong", timeout=60)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="origin and target need a core each")
def test_target_carries_out_accesses_or_leaves_them_to_the_kernel(each_build):
    env = {"MOVED_COUNTERS": "btl_tern_shm_cma_bytes"}
    each_build.job("tuned", "accesses", mca=OWN_CORES, env=env, timeout=120)
