"""Nodes with several cards, planes that do not meet, partitions, and addresses that change."""

import re

import pytest

ATOMICS, RMA = "btl_tern_verbs_device_atomics", "btl_tern_verbs_rma_bytes"
IMPATIENT = {"btl_tern_verbs_timeout": 1}
VERBOSE = {"btl_tern_verbs_verbose": "true"}
CROSSED = [{"CARD_planes": "0,1"}, {"CARD_planes": "1,0"}]
APART = [{"CARD_planes": "0"}, {"CARD_planes": "1"}]
NO_LIBFABRIC = {"FI_PROVIDER": "tcp"}


def lines(outcome):
    return re.findall(r"^tern: (?!rank \d+ to rank).*", outcome.output, re.M)


@pytest.fixture
def mixed(tern, cards, tmp_path):
    def run(*more, **options):
        return cards.run(tern, "verbs_cases", "mixed", *more, cwd=tmp_path, **options)

    return run


@pytest.mark.parametrize("pml", ["tern", "ob1"])
def test_window_on_a_card_that_the_first_rail_does_not_reach(tern, cards, pml):
    """Ranks 0 and 2 change the same word, through the target's CPU and through its card."""
    each = [own | {"OMPI_MCA_pml": pml} for own in [*CROSSED, CROSSED[0]]]
    options = {"profile": "mlx5-roce", "card": {"cards": 2}, "nodes": 3, "mca": {"osc": "rdma"}}
    outcome = cards.run(tern, "verbs_cases", "contended", each=each, **options)
    assert not outcome["remote_errors"]
    assert outcome["atomics"] or pml == "tern"


def test_window_on_another_card_of_the_same_fabric(tern, cards):
    """Neighbours pair each card with itself, and begin with different ones."""
    outcome = cards.run(tern, "verbs_cases", "contended", card={"cards": 2}, moved=[ATOMICS, RMA])
    assert not outcome["remote_errors"]


@pytest.mark.parametrize(
    ("profile", "card"),
    [("mlx5-ib", {}), ("mlx5-roce", {"flat": 1, "arp_across_planes": 0}), ("qedr", {"flat": 1})],
    ids=["default_prefix", "one_subnet", "udp"],
)
def test_planes_that_look_alike(mixed, profile, card):
    outcome = mixed("numbered", profile=profile, card={"cards": 2} | card, each=CROSSED, nodes=2)
    (line,) = lines(outcome)
    assert re.search(r"no answer from rank \d on node\d .* and uses other pairs of ports", line)
    assert min(outcome["bytes_0"], outcome["bytes_1"]) > 100_000


def test_eight_rails_of_which_the_nearest_four_do_not_meet(mixed):
    each = [{"CARD_planes": "0,1,2,3,4,5,6,7"}, {"CARD_planes": "4,5,6,7,0,1,2,3"}]
    card = {"cards": 8, "arp_across_planes": 0}
    outcome = mixed("above_8_mib", profile="mlx5-roce", card=card, each=each, nodes=2)
    used = [card for card in range(8) if outcome.ranks[0].get(f"bytes_{card}", 0) > 1 << 20]
    assert len(used) == 4 and not lines(outcome)


def test_no_pair_answers_and_the_next_transport_follows(tern, mixed):
    if tern.is_open_mpi_6:
        pytest.skip("Open MPI 6.0's tcp joins no nodes that share their addresses, for ob1 either")
    options = {"transports": None, "mca": IMPATIENT, "env": NO_LIBFABRIC, "carries": False}
    outcome = mixed(each=APART, nodes=2, moved=["pml_tern_messages_on_tcp"], **options)
    (line,) = lines(outcome)
    assert "tcp is used instead of verbs" in line and "no pair of their ports answers" in line


def test_no_pair_answers_and_verbs_is_named(mixed):
    output = mixed(each=APART, nodes=2, mca=IMPATIENT, ok=False).output
    assert re.search(r"Rank \d on node\d cannot reach rank \d on node\d through verbs", output)
    assert "its probes got no answer" in output and "partition 0xffff" in output


@pytest.mark.parametrize("call", ["ah", "rtr"])
def test_arp_timeouts(tern, cards, call):
    """The job goes on until a connection has read a message."""
    options = {"profile": "mlx5-roce", "card": {f"arp_failures_{call}": 3}, "nodes": 2}
    outcome = cards.run(tern, "verbs_peers", "connections_in_turn", **options)
    assert outcome["arp_timeouts"] == 6 and outcome["reads"] and not lines(outcome)


@pytest.mark.parametrize(
    ("tables", "pkey", "chosen"),
    [
        (["0x7fff,0x8001", "0x7fff,0x8001"], "auto", {"0x8001"}),
        (["0x8002,0x8001", "0x8001,0x7fff,0x8002"], "auto", {"0x8001"}),
        (["0xffff,0x80a5", "0x00a5,0xffff"], " 0x80A5 ", {"0x80a5", "0x00a5"}),
    ],
    ids=["limited_member", "other_order", "named"],
)
def test_partition_is_found_by_value(mixed, tables, pkey, chosen):
    each = [{"CARD_pkeys": table} for table in tables]
    outcome = mixed(each=each, nodes=2, mca=VERBOSE | {"btl_tern_verbs_pkey": pkey})
    assert set(re.findall(r"P_Key (\w+)", outcome.output)) == chosen
    assert not outcome["pkey_mismatches"]


def test_tern_info_shows_the_partition(tern, cards):
    words, card = [tern.tern_info, "--json"], {"pkeys": "0x7fff,0x8001"}
    assert '"pkey": "0x8001"' in cards.command(tern, words, card=card, env=NO_LIBFABRIC).output


def test_partition_by_index(mixed):
    mca = VERBOSE | {"btl_tern_verbs_pkey_index": 1}
    assert "P_Key 0x8009" in mixed(card={"pkeys": "0xffff,0x8009"}, mca=mca).output


def test_no_partition_in_common(mixed):
    each = [{"CARD_pkeys": "0x8001"}, {"CARD_pkeys": "0x8002"}]
    output = mixed(each=each, nodes=2, ok=False).output
    assert "P_Key 0x8001" in output and "P_Key 0x8002" in output and "_pkey" in output


def test_partition_that_does_not_exist(mixed):
    output = mixed(mca={"btl_tern_verbs_pkey": "0x8007"}, ok=False).output
    assert "is in no partition that fits" in output and "0x8007" in output


def test_failure_names_a_change_of_address(tern, cards):
    each = [{"CARD_change": "pkey", "CARD_later_pkeys": "0x8003", "CARD_change_after": "20"}, {}]
    mca = IMPATIENT | {"btl_tern_verbs_max_connections": 0}
    ranks = {
        "each": each,
        "nodes": 2,
        "mca": mca,
        "env": {"OMPI_MCA_orte_base_help_aggregate": "0"},
    }
    output = cards.run(tern, "verbs_cases", "counted", ok=False, **ranks).output
    assert "addresses have changed while the job ran (P_Key change)" in output


def test_ranks_share_equal_cards_out(tern, cards):
    outcome = cards.run(tern, "verbs_peers", "short_messages", card={"cards": 2}, nodes=[2, 2])
    carried = outcome["bytes_0"], outcome["bytes_1"]
    assert min(carried) > max(carried) / 2


def test_each_rail_registers_only_its_stripe(tern, cards):
    outcome = cards.run(tern, "verbs_cases", "above_8_mib", card={"cards": 4}, nodes=2)
    for card in range(4):
        assert 2 << 20 < outcome.ranks[1][f"registered_bytes_{card}"] < 6 << 20
    assert all(outcome.ranks[0][f"registered_bytes_{card}"] < 6 << 20 for card in range(1, 4))


def test_fabric_check(tern, cards):
    before, mca, after = cards.placement(tern, 3, 3)
    words = [*before, tern.tern_run, *tern.mca_words(mca), *after, "-np", 3]
    words += [*cards.preload(tern), tern.folder / "prefix/bin/tern-check", "--all"]
    outcome = cards.command(tern, words, card={"cards": 2}, env=NO_LIBFABRIC)
    assert len(re.findall(r"node\d.*node\d +verbs +2 ", outcome.output)) == 3, outcome.output
    assert outcome["reads"] and outcome["writes"] and outcome["atomics"]
