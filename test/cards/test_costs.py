"""How much work a message makes for the card, by its tallies and by tern's counters."""

import re

import pytest

MESSAGES = 2000  # as in test/verbs/cases.c


@pytest.mark.parametrize(
    ("profile", "copies", "batch"), [("mlx5-ib", 0, 16), ("bnxt_re", 0, 16), ("e810", MESSAGES, 4)]
)
def test_message_of_8_bytes(tern, cards, profile, copies, batch, tmp_path):
    """Intel's cards get one piece, which their older libraries need."""
    names = ["work_requests", "inline_sends", "copied_sends", "receive_posts", "notes", "datagrams"]
    env = {"TALLIES": " ".join(f"btl_tern_verbs_{name}" for name in names)}
    outcome = cards.run(
        tern, "verbs_cases", "mixed", "counted", profile=profile, env=env, cwd=tmp_path
    )
    found = re.findall(r"^tally ping_pong 0 btl_tern_verbs_(\w+) (\d+)$", outcome.output, re.M)
    counted = {name: int(value) for name, value in found}
    assert counted["notes"] <= 2 and not counted["datagrams"], counted
    assert counted["work_requests"] == counted["inline_sends"] == MESSAGES + counted["notes"]
    assert counted["copied_sends"] == copies
    assert counted["receive_posts"] <= MESSAGES / batch + 4
    assert outcome["post_recv_calls"] < outcome["receives_posted"] / 2
    assert (outcome["gathered_inline_sends"] >= 3 * MESSAGES) == (not copies)


def test_cards_without_shared_queues_or_datagrams(tern, cards):
    without_srq = cards.run(tern, "verbs_peers", "connections_in_turn", profile="e810")
    assert without_srq["reads"] and not without_srq["srqs"]
    without_ud = cards.run(tern, "verbs_peers", "connections_in_turn", profile="qedr")
    assert without_ud["reads"] and without_ud["udp_sends"] and not without_ud["ud_sends"]


def test_relaxed_ordering_is_for_messages_and_not_for_windows(tern, cards):
    def strict(*cases, **options):
        outcome = cards.run(tern, "verbs_cases", *cases, **options)
        return outcome["registrations"] - outcome["relaxed_registrations"]

    own = 2 * 2  # each rank's buffers for datagrams and for sends
    assert strict("numbered") == own
    assert strict("contended", nodes=2) >= own + 2


def test_buffer_that_can_never_be_registered_evicts_nothing(tern, cards):
    limit = 6 << 20
    words = ["prlimit", f"--memlock={limit}", tern.tern_run, "--transports", "self,verbs"]
    words += ["-np", 2, tern.program("verbs_cases"), "unregistrable"]
    sender = cards.command(tern, words, card={"max_registered": limit}).ranks[0]
    assert sender["failed_registrations"] <= 2 * 8
    assert sender["registered_bytes_0"] - sender["peak_registered"] < 256 << 10


@pytest.mark.parametrize("mca", [{}, {"mpi_leave_pinned": 1}], ids=["default", "leave_pinned"])
def test_registrations_in_a_second_session(tern, cards, mca):
    """Each of 100 remappings must cost one, and the 500 other messages none."""
    if not tern.program("sessions").exists():
        pytest.skip("Open MPI 4.1 has no sessions")
    outcome = cards.run(tern, "sessions", "remapped", mca=mca | {"pml_tern_protocol": "get"})
    # An older host cannot hook the releases a second time, so nothing may be kept.
    has_hooks = not re.match(r"5\.0\.[0-6]$", tern.configured("MPI_VERSION"))
    least = 100 if has_hooks else 600
    for tallies in outcome.ranks.values():
        assert least <= tallies["registrations"] < least + 100, outcome.output


@pytest.mark.parametrize(
    ("profile", "connections"), [("mlx5-ib", "auto"), ("mlx5-ib", 0), ("qedr", 0)]
)
def test_blocked_rank_sleeps_until_woken(tern, cards, profile, connections):
    """A completion wakes it, or the listener does, for a datagram of the device's or of UDP."""
    mca = {"btl_tern_verbs_max_connections": connections}
    used = {"moved" if connections else "still": ["btl_tern_verbs_work_requests"]}
    cases = ["frees_its_core", "is_woken"]
    cards.run(tern, "nodes_sleeper", *cases, profile=profile, mca=mca, carries=connections, **used)
