"""Connections that cross, and more peers than a rank may have connections."""

import os

import pytest

FEW = {"btl_tern_tcp_connections": 4}
# No hello passes between the nodes until all ranks have begun to send.
NO_HELLO = "iifname rail1 tcp flags & psh == psh drop"
LIFT = "./agent node-a nft flush ruleset; nft flush ruleset"


def test_crossing_connections_become_one(job, firewall, each_build):
    options = {"on_start": firewall(NO_HELLO), "on_ready": LIFT, "layout": (3, 3)}
    outcome = job("connections", "cross", build=each_build, **options)
    assert outcome["connections"] > outcome["open_connections"] == 6 * 5


@pytest.mark.parametrize("case", ["mix", "mix_in_threads", "past_computing_peers"])
@pytest.mark.parametrize("rails", ["rail1", None], ids=["one_link", "two_links"])
def test_few_connections(job, each_build, case, rails):
    options = {"mca": FEW, "layout": (4, 4), "rails": rails, "build": each_build}
    assert job("connections", case, "keep_the_limit", **options)["evictions"] > 0


def test_all_ranks_spend_their_limit_on_connecting(job, firewall):
    options = {"on_start": firewall(NO_HELLO), "on_ready": LIFT, "layout": (6, 6)}
    assert job("connections", "across_at_once", mca=FEW, timeout=30, **options)["evictions"] > 0


def test_completed_sends_to_more_peers_than_the_limit_arrive(job, each_build):
    options = {"mca": FEW, "layout": (5, 5), "build": each_build}
    assert job("connections", "receive_in_turns", **options)["evictions"] > 0


def test_no_evictions_without_need(job):
    assert job("connections", "mix", layout=(4, 4))["evictions"] == 0


@pytest.mark.parametrize(("ranks", "files"), [(64, 56), (200, 128)])
def test_more_ranks_than_descriptors(job, ranks, files):
    if ranks > 64 and not os.environ.get("TERN_TEST_ALL"):
        pytest.skip("takes long, and runs with TERN_TEST_ALL=1")
    # mpirun itself needs more.
    limited = ["sh", "-c", f'ulimit -n {files} && exec "$@"', "sh"]
    options = {"before": limited, "layout": (ranks // 2, ranks // 2), "timeout": ranks}
    outcome = job("connections", "short_to_all", "short_at_once", "open_files", **options)
    assert outcome["evictions"] > 0
    assert outcome["packets"] >= 2 * ranks * (ranks - 1)
