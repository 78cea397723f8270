"""The budget for unexpected data, cancel of a send, and random traffic with both."""

import os
import re

import pytest

UNBOUND = {"hwloc_base_binding_policy": "none"}
SMALL = {"mca": {"pml_tern_unexpected_budget": "256k"}, "env": {"FLOOD_BUDGET": str(256 << 10)}}
SMALL_PACKETS = {"pml_tern_eager_limit": 150, "pml_tern_fragment_size": 1021}
TINY_POOLS = SMALL_PACKETS | {
    "pml_tern_unexpected_budget": "16k",
    "pml_tern_map_entries": 1,
    "btl_tern_shm_rings": 1,
    "btl_tern_shm_bulk_size": "64k",
    "btl_tern_ofi_operations": 2,
    "btl_tern_verbs_shared_receives": 0,
}
# From scripts/soak. A virtual machine inherits no environment.
SOAK_STEERING = {key: os.environ[key] for key in {"SOAK_SECONDS", "TERN_TEST_SEED"} & {*os.environ}}


def test_slow_receiver(tern, network):
    """ompi#8561, ompi#12974, libfabric#9046"""
    env = {"FLOOD_BYTES": str(32 << 20)}
    if "ofi_rxm" in (network.provider or ""):
        env["FLOOD_KEPT"] = str(10 << 20)  # It keeps the buffers of its own that it has touched.
    network.run(tern, "floods", "slow_receiver", env=env)


@pytest.mark.parametrize(("ranks", "size"), [(9, 256), (2, 40000)])
def test_flood_of_many_senders_or_long_messages(tern, ranks, size):
    tern.job("floods", "slow_receiver", ranks=ranks, env={"FLOOD_SIZE": str(size)})


def test_programs_that_rely_on_buffering(tern, link):
    link.run(tern, "floods", "last_received_first", **SMALL)
    link.run(tern, "floods", "both_send_first", **SMALL)


@pytest.mark.parametrize("case", ["last_received_first", "both_send_first"])
def test_buffering_above_the_default_budget(tern, case):
    tern.job("floods", case)


def test_awaited_sender_gets_on_behind_other_traffic(tern, network):
    network.run(tern, "floods", "behind_other_traffic", **SMALL)


@pytest.mark.parametrize("case", ["behind_other_traffic", "into_a_freed_communicator"])
def test_no_sender_is_held_for_ever(sanitized, case):
    sanitized.job("floods", case, **SMALL)


def test_only_envelopes_go_above_the_budget(tern, network):
    """Up to the eager limit of 64 KiB on either tcp, ob1 sends whole messages too."""
    size = 100_000 if network.name in ("tcp", "ompi_tcp") else 40_000
    network.run(tern, "floods", "long_messages_behind_the_last", env={"FLOOD_SIZE": str(size)})


def test_long_messages_that_rely_on_buffering(tern, sanitized):
    for build in (tern, sanitized):
        env = {"MOVED_COUNTERS": "pml_tern_deferred_sends"}
        build.job("floods", "both_send_long_messages_first", mca=SMALL["mca"], env=env)


@pytest.mark.parametrize("count", [100_000, 1_000_000])
def test_memory_of_tiny_messages(tern, count):
    """ucx#7151"""
    tern.job("floods", "tiny_messages", env={"FLOOD_COUNT": str(count)})


def test_out_of_memory_names_the_sender(tern):
    output = tern.job("floods", "out_of_memory", ok=False)
    assert "rank 1 on" in output and "out of memory" in output
    pattern = r"take (\d+) MiB there.* from rank 0 of MPI_COMM_WORLD, the latest with tag 5"
    assert 30 <= int(re.search(pattern, output)[1]) <= 50


def test_cancelled_send(tern, link):
    """ompi#9626, ompi#8078, mpich#5775"""
    link.run(tern, "cancel", moved=["pml_tern_cancelled_sends"])


@pytest.mark.parametrize("protocol", ["medium", "copy", "get", "put", "split", "runt"])
@pytest.mark.exhaustive
def test_cancelled_send_in_each_protocol(tern, link, protocol):
    link.run(tern, "cancel", "every_way", mca=SMALL_PACKETS | {"pml_tern_protocol": protocol})


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("mca", [{}, TINY_POOLS], ids=["default", "tiny_pools"])
def test_random_traffic(tern, network, mca, threads):
    env = {"SOAK_THREADS": str(threads), "SOAK_ROUNDS": "10"}
    timeout = 60 + int(os.environ.get("SOAK_SECONDS", 0))
    moved = [network.packets, "pml_tern_progress_thread_runs"] if network.packets else []
    options = {"mca": UNBOUND | mca, "env": env | SOAK_STEERING, "timeout": timeout}
    network.run(tern, "soak", ranks=3, moved=moved, **options)


def test_random_traffic_sanitized(sanitized):
    env = {"SOAK_THREADS": "3", "SOAK_ROUNDS": "10"}
    sanitized.job("soak", ranks=3, mca=UNBOUND | TINY_POOLS, env=env)
    sanitized.job("cancel")


def test_random_traffic_sanitized_on_sockets(sanitized, tcp):
    env = {"SOAK_THREADS": "3", "SOAK_ROUNDS": "10"}
    tcp.run(sanitized, "soak", ranks=3, mca=UNBOUND | TINY_POOLS, env=env, moved=[tcp.packets])
    tcp.run(sanitized, "cancel")


@pytest.mark.parametrize("rings", [16, 1])
def test_threads_keep_out_of_the_cant_match_list(tern, rings):
    """ompi#2067, ompi#2159. Those on communicators of their own get rings of their own."""
    env = {"RINGS": str(4 if rings > 1 else 0)}
    tern.job("threads", mca=UNBOUND | {"btl_tern_shm_rings": rings}, env=env)


@pytest.mark.parametrize("budgets", [("0", "256k"), ("256k", "0"), ("64m", "256k")], ids=str)
def test_budgets_need_not_agree(tern, budgets):
    each = tern.by_rank({"OMPI_MCA_pml_tern_unexpected_budget": budget} for budget in budgets)
    job = [tern.tern_run, "-np", 2, *each, tern.program("floods"), "both_send_long_messages_first"]
    tern.run([*job, "into_a_freed_communicator"], env=SMALL["env"], timeout=60)
