"""More peers than connections, and cards that run out of things."""

import re

import pytest

DATAGRAMS, RESENT, CLOSED, RECALLED = (
    f"btl_tern_verbs_{name}"
    for name in ("datagrams", "resent_datagrams", "closed_connections", "recalled_credits")
)
LOSSY = {"lost_percent": 5, "duplicated_percent": 5, "reordered_percent": 5}
YIELDING = {"mpi_yield_when_idle": 1}


def limit(count):
    return YIELDING | {"btl_tern_verbs_max_connections": count}


def shortages(outcome):
    return re.findall(r"^tern: verbs reaches some peers with datagrams.*", outcome.output, re.M)


def test_default_limit_follows_from_the_card(tern, cards):
    outcome = cards.run(tern, "verbs_peers", "all_to_all", ranks=8, card={"max_qp": 40})
    assert not outcome["failed_qps"] and not shortages(outcome)
    assert outcome["peak_rc_qps"] == 3 and outcome["reads"]


def test_random_traffic_on_two_connections(tern, cards, profile):
    """The third queue pair leads to the rank itself."""
    options = {"ranks": 8, "mca": limit(2), "card": LOSSY, "env": {"TRAFFIC_ROUNDS": "6"}}
    outcome = cards.run(tern, "traffic", "single", profile=profile, moved=[RESENT], **options)
    assert outcome["peak_rc_qps"] <= 3 and outcome["rc_sends"]
    assert outcome["lost"] and outcome["duplicated"] and outcome["reordered"]


@pytest.mark.parametrize("profile", ["mlx5-ib", "e810"])
def test_threads_on_one_connection(each_build, cards, profile):
    mca = limit(1) | {"hwloc_base_binding_policy": "none"}
    options = {"ranks": 3, "mca": mca, "card": LOSSY, "env": {"TRAFFIC_ROUNDS": "4"}}
    cards.run(each_build, "traffic", "threads", profile=profile, moved=[RESENT], **options)


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("pml", ["tern", "ob1"])
def test_one_sided_calls_with_and_without_connections(tern, cards, pml, count):
    options = {
        "nodes": 3,
        "each": [{"OMPI_MCA_pml": pml}] * 3,
        "mca": limit(count) | {"osc": "rdma"},
    }
    outcome = cards.run(tern, "verbs_cases", "contended", **options)
    assert bool(outcome["atomics"]) == bool(count)


@pytest.mark.parametrize("protocol", ["get", "put"])
def test_long_messages_while_the_peer_refuses_connections(tern, cards, protocol, tmp_path):
    """Each rank takes its own request for a promise, so transfers start and are emulated."""
    each = [{}, {"OMPI_MCA_btl_tern_verbs_max_connections": 0}]
    options = {"each": each, "mca": {"pml_tern_protocol": protocol}, "cwd": tmp_path}
    assert not cards.run(tern, "verbs_cases", "mixed", "numbered", **options)["rc_sends"]


@pytest.mark.parametrize("profile", ["mlx5-ib", "e810"])
def test_idle_connections_make_room_for_busy_peers(each_build, cards, profile):
    options = {"ranks": 6, "mca": limit(2), "profile": profile, "moved": [CLOSED]}
    assert (
        cards.run(each_build, "verbs_peers", "connections_in_turn", **options)["peak_rc_qps"] <= 3
    )


@pytest.mark.parametrize("profile", ["mlx5-ib", "e810"])
def test_credits_come_back_from_silent_peers(tern, cards, profile):
    mca = YIELDING | {"btl_tern_verbs_shared_receives": 128}
    cards.run(tern, "verbs_peers", "credits_in_turn", ranks=5, mca=mca, profile=profile)


def test_more_peers_than_the_shared_queue_serves(tern, cards):
    options = {"ranks": 12, "card": {"max_srq_wr": 64}, "mca": YIELDING}
    assert cards.run(tern, "verbs_peers", "gather", "all_to_all", **options)["reads"]


@pytest.mark.parametrize(
    ("card", "call"),
    [
        ({"max_qp": 10}, "ibv_create_qp"),
        ({"max_cq": 6}, "ibv_create_cq"),
        ({"max_mr": 9}, "ibv_reg_mr|making receive buffers"),
        ({"max_registered": 1500 << 10}, "ibv_reg_mr|making receive buffers"),
        ({"max_srq": 2}, None),
    ],
    ids=lambda value: "".join(value) if isinstance(value, dict) else "",
)
def test_card_runs_out(tern, cards, card, call):
    outcome = cards.run(tern, "verbs_peers", "all_to_all", ranks=4, card=card, mca=limit(100))
    assert [bool(re.search(call, line)) for line in shortages(outcome)] == [True] * bool(call)
    assert call or outcome["srqs"] == 2


def test_card_runs_out_of_address_handles(tern, cards):
    options = {"profile": "bnxt_re", "nodes": 4, "ranks": 4, "card": {"max_ah": 1}}
    assert cards.run(tern, "verbs_peers", "all_to_all", **options)["failed_ahs"]


@pytest.mark.parametrize("profile", ["mlx5-ib", "qedr"])
@pytest.mark.usefixtures("without_progress_thread")
def test_lost_datagrams_are_sent_again_while_the_sender_computes(tern, cards, profile, tmp_path):
    options = {"profile": profile, "card": {"lost_percent": 30}, "mca": limit(0), "cwd": tmp_path}
    cards.run(tern, "verbs_cases", "absent_sender", moved=[RESENT], **options)


def test_peer_that_computes_is_not_taken_for_dead(tern, cards):
    options = {"nodes": 2, "card": {"ud_completion_us": 20000}, "env": {"BUSY_SECONDS": "5"}}
    cards.run(tern, "verbs_cases", "busy", mca={"btl_tern_verbs_timeout": 1}, **options)


def test_datagrams_that_wait_in_the_own_queue_are_no_silence(tern, cards):
    each = [{"CARD_ud_completion_us": 6_000_000}, {}]
    mca = limit(0) | {"btl_tern_verbs_timeout": 1}
    cards.run(tern, "verbs_cases", "hundred_words", each=each, mca=mca)


def test_dead_peer_without_a_connection(tern, cards):
    unnoticed = ["sh", "-c", '"$@"; [ $? = 137 ] && sleep 300', "sh"]
    words = [tern.tern_run, "--transports", "self,verbs", "--mca", "btl_tern_verbs_timeout", 1]
    words += ["-np", 2, *unnoticed, tern.program("verbs_cases"), "killed"]
    output = cards.command(tern, words, ok=False).output
    assert re.search(r"Rank 0 on \S+ cannot reach rank 1 on \S+ through verbs", output), output
    assert "its datagrams got no answer" in output and "ended early" in output
