"""One-sided calls within a node and over each network. test/nodes mixes the two."""

import pytest

CASES = ["all_to_all", "layouts", "many_pairs", "atomicity", "exclusion", "errors", "many_regions"]
UNBOUND = {"hwloc_base_binding_policy": "none"}
THREADS = {"THREADS": "1"}


def carried(link):
    return {"moved": [link.packets or "pml_tern_messages_on_tcp"]} if link.pair > 1 else {}


def test_every_operation_on_every_type(tern, link):
    link.run(tern, "accumulates", env={"TYPE_STEP": "3"}, **carried(link))


@pytest.mark.parametrize("case", [*CASES, "never_freed"])
def test_windows(tern, link, case):
    link.run(tern, "windows", case)


def test_batches(tern, network, tmp_path):
    network.run(tern, "batches", cwd=tmp_path)


def test_short_and_strided_calls_share_packets(tern, over_sockets):
    """A put or get of the transport's own would be a packet too."""
    still = [over_sockets.packets.replace("packets", "rma_bytes")]
    env = {"PACKETS": over_sockets.packets}
    # A long batch would go by a put.
    mca = {"pml_tern_protocol": "copy"}
    over_sockets.run(tern, "batches", "bursts", mca=mca, env=env, still=still)


def test_windows_with_threads(tern, network):
    network.run(tern, "windows", *CASES, ranks=3, mca=UNBOUND, env=THREADS, **carried(network))


def test_windows_sanitized(sanitized, network):
    network.run(sanitized, "windows", *CASES, env={"LAYOUT_ROUNDS": "20"})
    network.run(sanitized, "batches", "bursts", "order")
    network.run(sanitized, "accumulates", env={"TYPE_STEP": "12"})


@pytest.mark.usefixtures("cma_allowed", "without_progress_thread")
def test_neighbour_need_not_call_mpi(tern):
    tern.job("windows", "absent_target", timeout=60)


def test_without_cross_memory_attach(tern):
    options = {"ranks": 3, "mca": {"btl_tern_shm_cma": "false"}}
    tern.job("windows", *CASES, env={"STILL_COUNTERS": "btl_tern_shm_cma_bytes"}, **options)
    tern.job("batches", "bursts", "order", **options)
    tern.job("accumulates", env={"TYPE_STEP": "3"}, **options)


def test_window_takes_no_socket_to_a_neighbour(tern, over_sockets):
    """No other transport of tern's can put and get between these ranks."""
    transport = over_sockets.transports.removeprefix("self,")
    mca = {"pml": "tern", "btl": f"tern_self,vader,tern_{transport}"}
    still = [over_sockets.packets, f"btl_tern_{transport}_rma_bytes"]
    over_sockets.run_plain(tern, "windows", "all_to_all", mca=mca, still=still)


def test_access_to_memory_that_is_not_attached(tern):
    output = tern.job("windows", "unattached", transports="self,tcp", ok=False)
    assert "an address outside the window's memory" in output


def test_unsigned_maximum_under_ob1(tern):
    """osc/rdma hands MPI_MIN and MPI_MAX to any BTL that offers them, without the sign."""
    mca = {"pml": "ob1", "btl": "tern_self,tern_shm", "osc": "rdma"}
    tern.plain_job("layers", "unsigned_maximum", mca=mca)


@pytest.mark.parametrize(
    "mca", [{"pml": "tern"}, {"pml": "ob1", "osc": "rdma"}], ids=["tern", "ob1"]
)
def test_atomics_at_an_odd_address(tern, mca):
    """x86-64 allows an atomic instruction there, but on Arm it is a bus error."""
    tern.plain_job("layers", "odd_address", mca=mca | {"btl": "tern_self,tern_shm"})
