"""Communicators, threads, the layers above the PML, and tern's parts beside Open MPI's."""

import pytest

PAIR_CASES = [
    ["modes"],
    ["datatypes"],
    ["matching", "probes", "cancel", "wildcards"],
    ["traffic", "threads"],
]


def test_messages_right_after_creation(tern, network):
    """ompi#12367"""
    network.run(tern, "communicators", "used_at_once", ranks=4)


def test_freed_communicator(tern, network):
    """mpich#6184, mpich#2096"""
    network.run(tern, "communicators", "stale", "freed_in_use")


def test_spawn_and_connect(tern):
    env = {"MOVED_COUNTERS": "btl_tern_tcp_packets pml_tern_bytes_on_tern_tcp"}
    tern.job("communicators", "spawn_and_connect", transports=None, env=env, timeout=60)


def test_spawn_and_connect_on_ompi_tcp(tern):
    env = {"MOVED_COUNTERS": "pml_tern_bytes_on_tcp"}
    tern.job("communicators", "spawn_and_connect", transports="shm,ompi_tcp", env=env, timeout=60)


def test_traffic_at_start_and_end(tern, network):
    """ompi#11438"""
    for ranks in (2, 12, 12):
        network.run(tern, "lifetime", ranks=ranks)


def test_many_to_many(tern, network):
    """ompi#12979, ompi PR 5536"""
    network.run(tern, "traffic", "single", ranks=8)


def test_threads(tern, link):
    """ompi#11428, ompi#2067"""
    link.run(tern, "traffic", "threads", mca={"hwloc_base_binding_policy": "none"})


def test_waiting_for_mixed_requests(tern, link):
    link.run(tern, "completion")


@pytest.mark.parametrize("mca", [{}, {"coll_adapt_priority": 100}], ids=["default", "adapt"])
def test_collectives_and_files(tern, network, mca, tmp_path):
    network.run(tern, "layers", "collectives", "file", ranks=5, mca=mca, cwd=tmp_path)


def test_one_sided(tern, link):
    link.run(tern, "layers", "one_sided")


@pytest.mark.parametrize("cma", ["true", "false"])
def test_one_sided_in_shared_memory(tern, cma):
    tern.job("layers", "one_sided", ranks=3, mca={"btl_tern_shm_cma": cma}, timeout=60)


@pytest.mark.parametrize(
    "case", [*PAIR_CASES, ["sizes", "small", "powers"]], ids=lambda case: case[0]
)
@pytest.mark.parametrize(
    ("pml", "btl"),
    [("ob1", "tern_self,tern_shm"), ("tern", "self,tcp"), ("tern", "self,vader")],
    ids=["ob1-shm", "tern-ompi_tcp", "tern-vader"],
)
def test_with_stock_components(tern, pml, btl, case):
    if pml == "ob1" and case == ["modes"]:
        # On any BTL, ob1 delivers wrong data when a long persistent buffered send is restarted.
        case = ["modes", "synchronous_waits", "buffered_is_local"]
    tern.plain_job(*case, mca={"pml": pml, "btl": btl}, timeout=60)


@pytest.mark.parametrize(
    "case",
    [
        ["traffic", "threads"],
        ["layers", "collectives", "one_sided"],
        ["datatypes"],
        ["sizes", "small", "powers"],
        ["matching", "probes", "cancel", "wildcards"],
        ["modes", "synchronous_waits", "buffered_is_local"],
    ],
    ids=lambda case: case[0],
)
def test_ob1(tern, tcp, case):
    # As on Open MPI's own tcp, windows need osc/pt2pt on 4.1, which Debian switches off.
    mca = {"pml": "ob1", "btl": "tern_self,tern_tcp", "osc": "^ucx"}
    mca["hwloc_base_binding_policy"] = "none"
    tcp.run_plain(tern, *case, mca=mca, moved=[tcp.packets])


@pytest.mark.parametrize(
    "case", [*PAIR_CASES, ["truncation"], ["completion"]], ids=lambda case: case[0]
)
def test_sanitized(sanitized, link, case):
    link.run(sanitized, *case)


def test_sanitized_communicators(sanitized, network):
    network.run(sanitized, "communicators", "stale", "freed_in_use")
