"""The stand-in itself: it catches each misuse, and otherwise answers as a card does."""

import re
import resource
from collections import Counter

import pytest

MEMORY_SIZE = 1 << 18  # as in rig.h
TWO_PLANES = {"cards": 2, "planes": [0, 1]}
OFFENCES = {
    "foreign_channel": "a channel is of another device",
    "foreign_queue": "has a queue of another device",
    "early_receive": "a receive is posted before INIT",
    "skipped_state": "cannot go from state 0 to 2",
    "missing_attribute": "lacks the attributes 0x8",
    "excess_attribute": "does not take the attributes 0x40",
    "early_send": "a send is posted before RTS",
    "route_port": "leaves by port 2",
    "service_level": "the service level 16",
    "not_global": "is not global",
    "gid_hole": "an empty entry of the GID table",
    "family": "joins IPv4 and IPv6",
    "no_lid": "has no LID",
    "port": "is put on port 2",
    "pkey_index": "a P_Key index is outside",
    "path_mtu": "differ in MTU",
    "deeper_than_peer": "a depth of 2, and its responder of 1",
    "no_depth": "a depth of 0",
    "deeper_than_card": "the depth of reads is above",
    "retries": "does not fit its field",
    "receive_pieces": "a receive has too many pieces",
    "read_only_receive": "a local key",
    "no_receive": "finds no receive",
    "receive_overflow": "a receive queue of 4 entries overflows",
    "unpolled_receive": "a receive queue of 4 entries overflows",
    "deregistered_receive": "a local key",
    "unmapped": "after it was unmapped",
    "short_receive": "65 bytes meets a receive of 64",
    "send_pieces": "a send has too many pieces",
    "empty_piece": "entry is empty",
    "long_inline": "too many to go inline",
    "opcode": "is unknown",
    "foreign_key": "a local key",
    "outside_region": "a local key",
    "send_overflow": "a send queue of 4 entries overflows",
    "overrun": "a completion queue of 8 entries overruns",
    "inline_read": "a read or an atomic is inline",
    "short_atomic": "not of 8 bytes",
    "two_cards": "one word through two cards",
    "excess_ack": "more events are acknowledged",
    "unacknowledged_completion": "a completion queue is destroyed with events",
    "unacknowledged_event": "a queue pair is destroyed with events",
    "early_cq": "a completion queue is destroyed before",
    "early_channel": "a channel is destroyed before",
    "early_domain": "a protection domain is freed",
    "early_close": "a device is closed before",
    "early_srq": "a shared receive queue is destroyed before",
    "early_handle": "an address handle is destroyed before",
    "remote_only": "remotely but not locally",
    "own_receive": "that has a shared receive queue",
    "no_room_for_grh": "48 bytes meets a receive of 47",
    "datagram_write": "a datagram is not a send",
    "long_datagram": "above the MTU",
    "foreign_handle": "no address handle of its domain",
}


@pytest.fixture
def offend(tern, cards):
    def run(offence, ok=False, **card):
        profile = "mlx5-ib" if offence == "no_lid" else "mlx5-roce"
        delay = {"ud_completion_us": 10**7 if offence == "early_handle" else 0}
        with cards.fabric(tern, profile, {"cards": 2} | delay | card) as env:
            return tern.run([tern.program("card_offender"), offence], env=env, ok=ok, timeout=30)

    return run


@pytest.fixture
def witness(each_build, cards):
    def run(case, profile="mlx5-ib", **card):
        words = [*cards.preload(each_build), each_build.program("card_witness"), case]
        return cards.command(each_build, words, profile, {"retry_ms": 10} | card, timeout=30)

    return run


def test_no_offence(offend):
    assert "broken rule" not in offend("none", ok=True)


@pytest.mark.parametrize("offence", OFFENCES)
def test_offence(offend, offence):
    assert re.search(f"broken rule: .*{OFFENCES[offence]}", offend(offence))


@pytest.mark.parametrize(
    ("card", "complaint"),
    [
        ({"atomics": 0}, "broken rule: this card has no atomics"),
        ({"max_msg_sz": 63}, "broken rule: a message of 64 bytes is above max_msg_sz"),
        ({"mtu": 512}, "broken rule: the path's MTU"),
        ({"max_qps": 1}, "names no setting"),
        ({"max_qp": "1k"}, "CARD_max_qp is not a number"),
        ({"profile": "mlx4"}, "there is no profile"),
    ],
    ids=["atomics", "max_msg_sz", "mtu", "misspelt", "not_a_number", "profile"],
)
def test_setting_that_the_program_offends(offend, card, complaint):
    assert complaint in offend("none", **card)


def test_limits(witness, profile):
    expected = {
        "mlx5-ib": "mlx5_0 inline 828, srq 32767 of 32767, ud 1",
        "mlx5-roce": "mlx5_0 inline 828, srq 32767 of 32767, ud 1",
        "e810": "irdma0 inline 101, srq 0 of 0, ud 1",
        "bnxt_re": "bnxt_re0 inline 96, srq 65533 of 65534, ud 1",
        "qedr": "qedr0 inline 256, srq 32767 of 32767, ud 0",
    }
    assert expected[profile] in witness("limits", profile).output


@pytest.mark.parametrize("latency", [0, 1000])
def test_messages_and_their_tallies(witness, profile, latency):
    outcome = witness("messages", profile, cards=2, latency_us=latency)
    expected = {"rc_sends": 1, "writes_with_imm": 1, "gathered_inline_sends": 1, "signalled": 1}
    expected |= {"post_send_calls": 1, "post_recv_calls": 1, "receives_posted": 2}
    expected |= {"peak_rc_qps": 2, "peak_card_qps": 1, "bytes_0": 15, "bytes_1": 0}
    expected |= {"registrations": 2, "registered_bytes_1": MEMORY_SIZE}
    assert {name: outcome[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("case", "card", "tallies"),
    [
        ("late_reading", {"latency_us": 300_000}, {"writes": 1}),
        ("sleeping_and_dead_peer", {"max_qp": 2}, {"atomics": 3, "failed_qps": 1}),
        ("destroyed_peer", {}, {"discarded_completions": 1, "flushed": 2}),
        ("late_peer", {"retry_ms": 10_000}, {"retransmissions": 1}),
        ("remote_errors", {}, {"remote_errors": 5}),
        ("shared_receives", {}, {"srqs": 1}),
        ("arming", {}, {"rc_sends": 3}),
        ("slow_completion", {"ud_completion_us": 300_000}, {"ud_sends": 2}),
        ("partitions", {"pkeys": "0x7fff,0x8001,0x0001,0x8002"}, {"retries_exceeded": 4}),
        ("few_regions", {"max_mr": 1}, {"failed_registrations": 1}),
        (
            "exhaustion",
            {"max_registered": MEMORY_SIZE + 2 * resource.getpagesize(), "max_ah": 1},
            {"failed_registrations": 2, "relaxed_registrations": 1, "failed_ahs": 1},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_answer(witness, case, card, tallies):
    outcome = witness(case, **card)
    assert {name: outcome[name] for name in tallies} == tallies


@pytest.mark.parametrize("profile", ["mlx5-ib", "e810"])
def test_datagram(witness, profile):
    outcome = witness("datagram", profile, cards=2)
    assert (outcome["unreceived"], outcome["unreachable"]) == (1, 1)


def arrivals(outcome):
    return [int(number) for number in re.findall(r"^arrived (\d+)$", outcome.output, re.M)]


STREAMS = pytest.mark.parametrize(
    ("case", "profile"), [("stream", "mlx5-ib"), ("stream", "bnxt_re"), ("udp_stream", "qedr")]
)


@STREAMS
def test_planes_do_not_meet(witness, case, profile):
    assert arrivals(witness(case, profile, cards=2)) == list(range(200))
    outcome = witness(case, profile, **TWO_PLANES, flat=1)
    # On InfiniBand the sender itself has that LID on its own plane.
    fate = "unreceived" if profile == "mlx5-ib" else "unreachable"
    assert not arrivals(outcome) and outcome[fate] == 200


@pytest.mark.parametrize("profile", ["mlx5-ib", "e810"])
def test_connection_across_planes(witness, profile):
    assert witness("unreachable", profile, **TWO_PLANES)["retries_exceeded"] == 1


@STREAMS
def test_unreliable_datagrams(witness, case, profile):
    card = {"cards": 2, "lost_percent": 10, "duplicated_percent": 10}
    outcome = witness(case, profile, **card)
    copies = Counter(Counter(arrivals(outcome)).values())
    assert 5 < outcome["lost"] == 200 - copies.total() < 40
    assert 5 < outcome["duplicated"] == copies[2] < 40
    assert arrivals(witness(case, profile, **card)) == arrivals(outcome)
    assert arrivals(witness(case, profile, **card, seed=2)) != arrivals(outcome)
    shuffled = arrivals(witness(case, profile, cards=2, reordered_percent=30))
    assert shuffled != sorted(shuffled) == list(range(200))


def test_arp_timeouts(witness):
    assert "resolved" in witness("arp", "e810", arp_failures_ah=2, arp_failures_rtr=1).output
    assert "never" in witness("arp", "e810", **TWO_PLANES, arp_across_planes=0).output


@pytest.mark.parametrize(
    ("change", "profile", "lines"),
    [
        ("lid", "mlx5-ib", "LID change\nreached anew"),
        ("gid", "e810", "GID table change\nreached anew"),
        ("pkey", "mlx5-ib", "P_Key change\nreached anew"),
        ("down", "qedr", "port error\ncut off"),
    ],
    ids=["lid", "gid", "pkey", "down"],
)
def test_change_during_a_job(witness, change, profile, lines):
    card = {"cards": 2, "change": change, "change_after": 1, "change_card": 1}
    assert lines in witness("change", profile, **card, later_pkeys="0x8001").output


@pytest.mark.parametrize(("flat", "subnet"), [(0, 11), (1, 10)])
def test_addresses(tern, cards, flat, subnet):
    card = TWO_PLANES | {"node": "node2", "flat": flat}
    output = cards.command(tern, [tern.tern_info], "mlx5-roce", card).output
    assert "127.10.0.17" in output and f"127.{subnet}.0.18" in output and "fe80::" in output
