"""Each provider of libfabric carries each protocol, one-sided calls, ob1 and new jobs."""

import re
from pathlib import Path

import pytest

PACKETS = "btl_tern_ofi_packets"
RMA = "btl_tern_ofi_rma_bytes"
NOTIFICATIONS = "btl_tern_ofi_notifications"
MEDIUM, RUNTS, NOTIFIED, COPIED, GOT, PUT = (
    f"pml_tern_{name}"
    for name in (
        "medium_messages",
        "runt_messages",
        "notified_writes",
        "copied_bytes",
        "got_bytes",
        "put_bytes",
    )
)
WAYS = {RMA, NOTIFICATIONS, RUNTS, NOTIFIED, COPIED, GOT, PUT}
UNBOUND = {"hwloc_base_binding_policy": "none"}  # or all threads of a rank would share a core
OB1 = UNBOUND | {"pml": "ob1", "btl": "tern_self,tern_ofi"}
thorough, exhaustive = pytest.mark.thorough, pytest.mark.exhaustive


def protocol(name, moved, marks=(), label=None, **ofi_settings):
    mca = {f"btl_tern_ofi_{setting}": value for setting, value in ofi_settings.items()}
    return pytest.param(mca | {"pml_tern_protocol": name}, moved, id=label or name, marks=marks)


@pytest.mark.parametrize(
    ("mca", "moved"),
    [
        protocol("medium", {MEDIUM}),
        protocol("copy", {COPIED}, thorough),
        protocol("get", {GOT, RMA}, thorough),
        protocol("runt", {RUNTS, GOT, RMA}),
        protocol("put", {PUT, RMA, NOTIFIED, NOTIFICATIONS}, label="notified_put"),
        protocol("put", {PUT, RMA}, thorough, "put_and_fin", notified_write="false"),
        # Only a rank's messages to itself are read.
        protocol("get", {COPIED, GOT}, thorough, "get_without_rma", rma="false"),
        protocol("medium", {MEDIUM}, thorough, "single_receives", multi_receive="false"),
        protocol("runt", {RUNTS, GOT, RMA}, thorough, "one_operation", operations=1),
    ],
)
def test_protocol_carries_traffic(tern, ofi, mca, moved):
    if not ofi.notifies:
        moved = moved - {NOTIFIED, NOTIFICATIONS}
    # Without RMA between the ranks, each still gets what it sends to itself.
    still = WAYS - moved - ({GOT} if mca["pml_tern_protocol"] == "get" else set())
    ofi.run(tern, "traffic", "single", mca=mca, moved={PACKETS, *moved}, still=still)


@pytest.mark.parametrize("program", ["modes", "truncation", "datatypes"])
@exhaustive
def test_put_and_fin(tern, ofi, program):
    mca = {"pml_tern_eager_limit": 150, "pml_tern_protocol": "put"}
    mca["btl_tern_ofi_notified_write"] = "false"
    ofi.run(tern, program, mca=mca, moved=[PUT, RMA], still=[NOTIFIED, NOTIFICATIONS])


def test_one_sided_by_reads_and_writes(tern, ofi):
    ofi.run(tern, "layers", "one_sided", ranks=3, moved=[RMA])


@thorough
def test_one_sided_in_packets(tern, ofi):
    mca = {"btl_tern_ofi_rma": "false"}
    ofi.run(tern, "layers", "one_sided", ranks=3, mca=mca, moved=[PACKETS], still=[RMA])


@pytest.mark.parametrize(
    ("case", "moved"),
    [
        pytest.param(["traffic", "threads"], [RMA], id="threads"),
        pytest.param(["layers", "collectives", "one_sided"], [RMA], id="layers", marks=thorough),
        pytest.param(["datatypes"], [], id="datatypes", marks=thorough),
        pytest.param(["sizes", "small", "powers"], [RMA], id="sizes", marks=exhaustive),
        pytest.param(["matching", "probes", "wildcards"], [], id="matching", marks=exhaustive),
        pytest.param(
            ["modes", "synchronous_waits", "buffered_is_local"], [], id="modes", marks=exhaustive
        ),
    ],
)
def test_ob1(tern, ofi, case, moved):
    ofi.run_plain(tern, *case, mca=OB1, moved=[PACKETS, *moved])


@thorough
def test_spawn_and_connect(tern, ofi):
    ofi.run(tern, "communicators", "spawn_and_connect", moved=[PACKETS])


def test_threads_of_a_provider_start_after_the_patches(tern, ofi_sockets):
    ofi_sockets.run(tern, "fault_helpers", "start_after_the_patches", moved=[PACKETS])


def test_no_variable_of_libfabric_is_set(tern, ofi_sockets):
    output = ofi_sockets.run(tern, "fault_helpers", "print_cache_settings")
    assert output.count("cache (null) (null)") == 2


def test_libfabric_has_the_monitor_of_the_host(tern, ofi_sockets):
    ofi_sockets.run(tern, "ofi_other_user")


@pytest.fixture
def host_with_libfabric(tern):
    if "MCA mtl: ofi" not in tern.run([tern.ompi_info]):
        pytest.skip("this Open MPI has no components for libfabric")


def test_component_of_the_host_does_without_its_own_monitor(tern, host_with_libfabric):
    """mtl/ofi opens after tern's BTL, and then loses to ob1."""
    mca = OB1 | {"pml": "^ucx,tern", "pml_ob1_priority": 100, "mtl": "ofi"}
    mca["mtl_ofi_provider_include"] = "tcp;ofi_rxm"
    ofi_env = {"FI_PROVIDER": "tcp;ofi_rxm", "MOVED_COUNTERS": PACKETS}
    tern.plain_job("ofi_other_user", mca=mca, env=ofi_env, timeout=60)


def test_monitor_stays_when_its_component_goes(tern, ofi_sockets, host_with_libfabric):
    ofi_sockets.run(tern, "ofi_other_user", env={"HOST_IMPORTS_FIRST": "1"})


def test_provider_shm_leaves_no_file(tern, ofi_shm):
    ofi_shm.run(tern, "shm_files", "while_running")
    processes = re.findall(r"process (\d+)", ofi_shm.run(tern, "shm_files", "aborts", ok=False))
    assert processes
    assert not [file for pid in processes for file in Path("/dev/shm").glob(f"{pid}:*")]


@pytest.mark.parametrize("name", ["runt", "put"])
@thorough
def test_sanitized_threads(sanitized, ofi, name):
    mca = UNBOUND | {"pml_tern_protocol": name}
    ofi.run(sanitized, "traffic", "threads", mca=mca, moved=[RMA])


@thorough
def test_sanitized_one_sided(sanitized, ofi):
    ofi.run(sanitized, "layers", "one_sided", moved=[RMA])
