"""The PML over a BTL that reorders, withholds, runs dry and fails. The programs check the data;
the tallies show that the fault has happened."""

import re

import pytest

PROTOCOLS = {
    "medium": "medium_messages",
    "copy": "copied_bytes",
    "get": "got_bytes",
    "put": "put_bytes",
    "split": "put_bytes",
    "auto": "got_bytes",
}
ZERO_COPY = ["get", "put", "split"]
MIXTURE = ["mixed_sizes", "irregular_types", "padded_structures"]


def by(protocol):
    return {"pml_tern_protocol": protocol}


def test_message_overtaken_by_more_than_65536(run, each_build):
    """ompi#4795"""
    assert run(each_build, "steered", "overtaken", chaos={})["out_of_order"] > 65536


@pytest.mark.parametrize(("slow_rail", "reorder"), [(1, 0), (0, 8)])
def test_million_numbers_over_two_rails(run, tern, slow_rail, reorder):
    """libfabric#11723"""
    chaos = {"rails": 2, "slow_rail": slow_rail, "reorder": reorder}
    outcome = run(tern, "traffic", "million_numbers", chaos=chaos, mca=by("copy"))
    assert outcome["slowed_packets"] > 2000
    assert (outcome["out_of_order"] > 0) == (reorder > 0)


@pytest.mark.parametrize("chaos", [None, {}], ids=["shm", "chaos"])
def test_long_message_ends_behind_a_stuck_flood(run, tern, chaos):
    """ompi#92"""
    mca = {"btl_tern_shm_bulk_size": "64k"} | by("copy")
    outcome = run(tern, "sleepers", "flooded_sleeper", ranks=3, chaos=chaos, mca=mca)
    assert outcome["retries"] > 0


@pytest.mark.parametrize("protocol", ["copy", *ZERO_COPY])
def test_answer_is_retried_by_polling_alone(run, tern, protocol):
    """ompi#92"""
    outcome = run(tern, "steered", "answer_without_resources", chaos={}, mca=by(protocol))
    assert outcome["retries"] >= 100
    assert outcome[PROTOCOLS[protocol]] > 0


@pytest.mark.parametrize("chaos", [None, {"reorder": 16}], ids=["shm", "chaos"])
def test_messages_wait_for_their_communicator(run, each_build, chaos):
    outcome = run(each_build, "steered", "before_communicator", chaos=chaos)
    assert outcome["parked_packets"] >= 21
    assert outcome["stale_packets"] == 0


@pytest.mark.parametrize(
    ("case", "parked"), [("stale_while_id_is_free", 1), ("stale_after_id_is_reused", 0)]
)
def test_message_of_a_freed_communicator_is_dropped(run, each_build, case, parked):
    outcome = run(each_build, "steered", case, chaos={}, mca={"pml_tern_stall": "1h"})
    assert (outcome["parked_packets"], outcome["stale_packets"]) == (parked, 1)
    assert outcome.output.count("rank 1 never received a message (source 0, tag 2)") == 1


def test_dump_shows_one_range_across_the_wrap(run, tern):
    output = run(tern, "steered", "dump", chaos={}).output
    first = 2**32 - 1000
    assert output.count("tern: rank 1 of") == 2
    assert re.findall("cant-match: (.*)", output) == [
        f"source 0, awaiting {first}, holding {first + 1}-4"
    ]


@pytest.mark.parametrize("rails", [1, 2])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_protocol_under_reordering_and_scarcity(run, tern, protocol, rails):
    chaos = {"rails": rails, "reorder": 32, "scarcity": 30, "seed": rails}
    mca = by(protocol) | ({"pml_tern_fragment_size": 1001} if rails == 2 else {})
    outcome = run(tern, "traffic", *MIXTURE, chaos=chaos, mca=mca)
    assert outcome[PROTOCOLS[protocol]] > 0
    assert outcome["out_of_order"] > 0
    assert outcome["retries"] > 0
    assert outcome["open_registrations"] == 0


@pytest.mark.parametrize("fault", ["failing_registrations", "failing_operations"])
@pytest.mark.parametrize("protocol", ZERO_COPY)
def test_zero_copy_falls_back_to_copying(run, tern, protocol, fault):
    outcome = run(tern, "traffic", "mixed_sizes", chaos={fault: 100}, mca=by(protocol))
    assert outcome["failures"] > 0
    assert outcome["copied_bytes"] > 0
    assert outcome["got_bytes"] == outcome["put_bytes"] == outcome["open_registrations"] == 0


@pytest.mark.parametrize(
    ("protocol", "rails", "cma"),
    [("medium", 2, True), ("get", 1, False), ("put", 2, True), ("split", 1, True)],
)
def test_all_faults_at_once(run, each_build, protocol, rails, cma):
    """Without CMA, shm completes puts and gets later, so that some fail while others are out."""
    chaos = {"rails": rails, "slow_rail": 1, "reorder": 32, "scarcity": 20, "seed": 3}
    chaos |= {"failing_registrations": 20, "failing_operations": 10, "operation_limit": 50000}
    mca = by(protocol) | {"btl_tern_shm_cma": cma}
    outcome = run(each_build, "traffic", *MIXTURE, chaos=chaos, mca=mca)
    assert outcome[PROTOCOLS[protocol]] > 0
    assert outcome["out_of_order"] > 0
    assert outcome["failures"] > 0 or protocol == "medium"
    assert outcome["open_registrations"] == 0


@pytest.mark.parametrize("protocol", ZERO_COPY)
def test_message_above_the_limit_of_one_operation(run, tern, protocol):
    """ompi#7058"""
    chaos = {"operation_limit": 1 << 20}
    outcome = run(tern, "traffic", "ten_mebibytes", chaos=chaos, mca=by(protocol))
    assert outcome["operations"] == 10
    assert outcome["copied_bytes"] == 0


@pytest.mark.parametrize("entries", [0, 1, 1024])
@pytest.mark.parametrize("protocol", ["medium", "runt"])
def test_eager_packets_in_any_order_whatever_the_pool(run, tern, protocol, entries):
    mca = by(protocol) | {"pml_tern_map_entries": entries, "pml_tern_runt_size": "40k"}
    outcome = run(tern, "traffic", *MIXTURE, chaos={"reorder": 32, "seed": entries + 1}, mca=mca)
    assert outcome[f"{protocol}_messages"] > 0
    assert outcome["out_of_order"] > 0
    assert (outcome["map_overflows"] > 0) == (entries < 1024)
