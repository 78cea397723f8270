"""What the device carries, and how much work that takes."""

import re

import pytest

short = pytest.mark.short
RMA, ATOMICS, NOTIFICATIONS = (
    f"btl_tern_verbs_{name}" for name in ("rma_bytes", "device_atomics", "notifications")
)
STREAM = 2000  # messages, as in cases.c
UNBOUND = {"hwloc_base_binding_policy": "none"}
OSC = {"osc": "rdma"}


def tallying(*names):
    return {
        "TALLIES": " ".join(
            f"btl_tern_verbs_{name}" if "pml" not in name else name for name in names
        )
    }


def tallies(output, case, name):
    found = dict(re.findall(rf"^tally {case} (\d) \w*{name} (\d+)$", output, re.M))
    return [int(found[rank]) for rank in "01"]


@short
def test_random_traffic_of_four_ranks(tern, link):
    """ompi#8831, ompi#7861: with no setting."""
    link.run(tern, "traffic", "single", ranks=4, moved=[RMA], env={"TRAFFIC_ROUNDS": 4})


@short("rxe")
def test_counted_work(tern, link):
    """The same job shows that requests which cross make one connection, and memory that changes
    (ompi#8822)."""
    names = ["connections", "work_requests", "inline_sends", "completions", "notes"]
    mca = {"pml_tern_progress_thread": "off"}  # which could connect before the counting begins
    cases = "mixed", "counted", "remapped"
    output = link.run(tern, "verbs_cases", *cases, mca=mca, env=tallying(*names))
    assert tallies(output, "mixed", "connections") == [1, 1]

    def beyond_notes(case, name):
        pairs = zip(tallies(output, case, name), tallies(output, case, "notes"), strict=True)
        return [count - notes for count, notes in pairs]

    assert beyond_notes("stream", "work_requests") == [STREAM, 0]
    assert beyond_notes("stream", "inline_sends") == [STREAM, 0]
    assert sum(tallies(output, "stream", "notes")) <= STREAM / 16
    assert 0 < sum(tallies(output, "stream", "completions")) <= STREAM / 16
    assert sum(tallies(output, "long", "work_requests")) <= 3 + sum(
        tallies(output, "long", "notes")
    )
    assert beyond_notes("long", "work_requests") == [1, 2]


def test_credits_leave_no_receiver_unready(tern, rxe):
    stalls = "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/{rcvd_rnr_err,send_rnr_err}"
    before = rxe.shell(stalls)
    rxe.run(tern, "verbs_cases", "counted", "numbered", mca={"btl_tern_verbs_shared_receives": 0})
    assert rxe.shell(stalls) == before


@pytest.mark.parametrize("protocol", ["get", "put"])
def test_above_the_largest_message(tern, link, protocol):
    """ompi#7058: rxe takes 8 MiB."""
    mca = {"pml_tern_protocol": protocol}
    link.run(
        tern, "verbs_cases", "above_8_mib", mca=mca, moved=[RMA], still=["pml_tern_copied_bytes"]
    )


@pytest.mark.parametrize("switches", [(1, 1), (1, 0)], ids=str)
def test_notified_write(tern, rxe, switches):
    each = [{"notified_write": switch} for switch in switches]
    counters = {"moved": [RMA, NOTIFICATIONS]} if all(switches) else {"still": [NOTIFICATIONS]}
    mca = {"pml_tern_protocol": "put"}
    rxe.run(tern, "verbs_cases", "mixed", "numbered", "remapped", mca=mca, each=each, **counters)


@short("siw")
def test_thread_starts_after_the_patches(tern, link):
    link.run(tern, "fault_helpers", "start_after_the_patches")


@short("siw")
def test_ob1_and_one_sided_calls(tern, link):
    mca = OSC | {"pml": "ob1", "btl": "tern_self,tern_verbs"}
    link.run_plain(tern, "verbs_cases", "mixed", "contended", mca=mca, moved=[RMA])


@pytest.mark.parametrize(
    "case", [["layers", "collectives", "one_sided"], ["datatypes"], ["traffic", "threads"]], ids=str
)
def test_ob1(tern, link, case):
    mca = OSC | UNBOUND | {"pml": "ob1", "btl": "tern_self,tern_verbs"}
    link.run_plain(tern, *case, mca=mca)


def test_one_sided_by_reads_and_writes(tern, link):
    counters = {"rxe": {"moved": [RMA, ATOMICS]}, "siw": {"moved": [RMA], "still": [ATOMICS]}}
    expected = counters.get(link.name, {})
    link.run_on_nodes(tern, "layers", "one_sided", mca={}, each=[{}] * 3, **expected)


@short
def test_windows(tern, link):
    """Soft-RoCE has atomics, so there the locks need no target."""
    counters = {"rxe": {"moved": [RMA, ATOMICS]}, "siw": {"moved": [RMA], "still": [ATOMICS]}}
    cases = ["windows", "all_to_all", "atomicity", "exclusion"]
    link.run_on_nodes(tern, *cases, mca={}, each=[{}] * 2, **counters.get(link.name, {}))


@short("rxe")
def test_one_rank_without_reads_or_atomics(tern, link):
    """Under osc/rdma its atomics go through the target's device, beside the third rank's."""
    each = [{}, {"read_depth": 0}, {"read_depth": 1}]
    moved = [ATOMICS] if link.name == "rxe" else []
    ob1 = {"wrapper": ["env", "OMPI_MCA_pml=ob1"], "mca": OSC}
    link.run_on_nodes(tern, "verbs_cases", "contended", each=each, moved=moved, **ob1)
    link.run_on_nodes(tern, "verbs_cases", "contended", each=each, still=[ATOMICS], mca={})


def test_long_messages_at_a_depth_of_zero(tern, link):
    link.run(tern, "verbs_cases", "mixed", each=[{}, {"read_depth": 0}])


def test_spawn_and_connect(tern, link):
    link.run(tern, "communicators", "spawn_and_connect")


def test_ofi_on_the_verbs_provider(tern, link):
    env = {"FI_PROVIDER": "verbs;ofi_rxm", "FI_UNIVERSE_SIZE": 16}
    env["MOVED_COUNTERS"] = "btl_tern_ofi_packets btl_tern_ofi_rma_bytes"
    link.run(tern, "verbs_cases", "mixed", "numbered", transports="self,ofi", env=env)


def test_order_over_two_rails_with_one_delayed(tern, rxe):
    """libfabric#11723"""
    each = [{"if_include": "rxe0,rxe1"}, {"if_include": "rxe2:1, RXE3"}]
    moved = ["btl_tern_verbs_rail0_bytes", "btl_tern_verbs_rail1_bytes"]
    delay = "for port in port0 port2; do tc qdisc {} dev $port root netem delay 20ms; done"
    with rxe.devices(4), rxe.changed(delay.format("add"), delay.format("delete")):
        for mca in ({}, {"pml_tern_protocol": "copy"}):
            rxe.run(tern, "verbs_cases", "numbered", each=each, mca=mca, moved=moved)


def without_privilege(kib):
    return ["prlimit", f"--memlock={kib << 10}", "setpriv", "--bounding-set", "-ipc_lock"]


def test_registrations_are_evicted_and_then_copied(tern, rxe):
    env = tallying("pml_tern_got_bytes", "pml_tern_copied_bytes")
    output = rxe.run(tern, "verbs_cases", "under_a_limit", env=env, wrapper=without_privilege(2048))
    assert tallies(output, "many", "got_bytes") == [0, 4 << 20]
    assert tallies(output, "many", "copied_bytes") == [0, 0]
    assert tallies(output, "long", "got_bytes") == [0, 0]
    assert tallies(output, "long", "copied_bytes")[0] > 3 << 20


def test_queues_that_do_not_fit(tern, rxe):
    """ucx#8229, ucx#8746"""
    output = rxe.run(tern, "verbs_cases", "mixed", wrapper=without_privilege(64), ok=False)
    (need,) = re.findall(r"The limit is 64 KiB, and it needs about (\d+) KiB", output)
    assert "ulimit -l unlimited" in output
    rxe.run(tern, "verbs_cases", "mixed", wrapper=without_privilege(int(need)))


@pytest.mark.parametrize("transports", [[], ["--transports", "self,shm"]], ids=["default", "shm"])
def test_job_on_one_node_opens_no_device(tern, rxe, transports):
    words = [
        tern.tern_run,
        *transports,
        "-np",
        2,
        *without_privilege(64),
        tern.program("fault_mappings"),
    ]
    settings = " ".join(f"{name}={value}" for name, value in tern.environment.items())
    output = rxe.shell(f"{settings} timeout 200 " + " ".join(map(str, words)))
    assert "mca_btl_tern_shm" in output
    assert not re.search(r"uverbs|librxe|tern: ", output)


@short("rxe")
def test_blocked_rank_sleeps_until_woken(tern, link):
    link.run(tern, "nodes_sleeper", "frees_its_core", "is_woken", env={"BLOCKED_MS": 1000})
