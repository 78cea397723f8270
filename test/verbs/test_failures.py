"""Lost packets, pulled cables, and peers that are dead or only busy."""

import re

import pytest

APART = [{"if_include": "rxe0"}, {"if_include": "rxe1"}]
IMPATIENT = {"btl_tern_verbs_timeout": 3, "btl_tern_verbs_ack_timeout": 16}
# mpirun would end the job by itself.
UNNOTICED = ["sh", "-c", '"$@"; [ $? = 137 ] && sleep 300', "sh"]


def expect_report(output, gids, cause):
    assert re.search(r"Rank 0 on \S+ cannot reach rank 1 on \S+ through verbs", output), output
    assert re.search(r"Device: \w+0, port 1", output)
    assert gids in output and cause in output


def test_packet_loss(tern, rxe):
    loss = "for port in port0 port1; do tc qdisc {} dev $port root netem loss 2%; done"
    retries = "cat /sys/class/infiniband/rxe?/ports/1/hw_counters/completer_retry_err"
    with rxe.devices(2), rxe.changed(loss.format("add"), loss.format("delete")):
        before = rxe.shell(retries)
        mca = {"btl_tern_verbs_ack_timeout": 16}
        rxe.run(tern, "verbs_cases", "mixed", "numbered", each=APART, mca=mca)
        assert rxe.shell(retries) != before


@pytest.mark.parametrize("percent", [0, pytest.param(2, marks=pytest.mark.short)])
def test_eight_ranks_on_two_connections(tern, rxe, percent):
    each = [APART[rank % 2] for rank in range(8)]
    mca = {"btl_tern_verbs_max_connections": 2, "btl_tern_verbs_ack_timeout": 16}
    moved = ["btl_tern_verbs_datagrams", "btl_tern_verbs_work_requests"]
    options = {"each": each, "mca": mca, "moved": moved, "env": {"TRAFFIC_ROUNDS": 2}}
    loss = f"for port in port0 port1; do tc qdisc {{}} dev $port root netem loss {percent}%; done"
    with rxe.devices(2), rxe.changed(loss.format("add"), loss.format("delete")):
        rxe.run(tern, "traffic", "single", **options)
        rxe.run(tern, "verbs_peers", "all_to_all", **options)
        dropped = re.findall(r"dropped (\d+)", rxe.shell("tc -s qdisc show dev port1"))
    assert bool(int(dropped[0])) == bool(percent)


@pytest.mark.short
def test_idle_connections_are_closed(tern, link):
    mca = {"btl_tern_verbs_max_connections": 1}
    moved = ["btl_tern_verbs_closed_connections"]
    link.run(tern, "verbs_peers", "connections_in_turn", ranks=4, mca=mca, moved=moved)


@pytest.mark.short
def test_lost_connection_requests(tern, rxe):
    """Three datagrams in five are dropped: 100 is the opcode of an unreliable send."""
    drop = (
        "nft 'add table ip lossy; add chain ip lossy in { type filter hook input priority 0; }; "
        "add rule ip lossy in udp dport 4791 @th,64,8 100 "
        "numgen inc mod 5 { 0-2 } counter drop'"
    )
    with rxe.devices(2), rxe.changed(drop, "nft delete table ip lossy"):
        rxe.run(tern, "verbs_cases", "mixed", each=APART, moved=["btl_tern_verbs_connections"])
        assert int(re.search(r"packets (\d+)", rxe.shell("nft list table ip lossy"))[1]) >= 9


@pytest.mark.parametrize(
    ("cut", "before", "cause"),
    [
        pytest.param("port0 down", ["mixed"], "link of this port is down", marks=pytest.mark.short),
        ("port0 down", [], "link of this port is down"),
        ("port1 nomaster", ["mixed"], "retry counter exceeded"),
        ("port1 nomaster", [], "its datagrams got no answer"),
    ],
)
def test_link_down(tern, rxe, cut, before, cause):
    repair = "ip link set port0 up; ip link set port1 master fabric"
    options = {"each": APART, "mca": IMPATIENT, "env": {"CUT": f"ip link set {cut}"}, "timeout": 10}
    with rxe.devices(2), rxe.changed(":", repair):
        output = rxe.run(tern, "verbs_cases", *before, "cut", ok=False, **options)
    expect_report(output, "192.0.2.1 here, 192.0.2.2 there", cause)


@pytest.mark.parametrize("before", [[], ["mixed"]], ids=["unconnected", "connected"])
def test_dead_peer(tern, link, before):
    options = {"mca": IMPATIENT, "wrapper": UNNOTICED, "timeout": 10}
    output = link.run(tern, "verbs_cases", *before, "killed", ok=False, **options)
    assert re.search(r"Rank 0 on \S+ cannot reach rank 1 on \S+ through verbs", output), output
    assert "ended early" in output


def test_busy_peer_is_not_taken_for_dead(tern, link):
    """It computes for longer than the timeout, and than siw waits for an answer."""
    link.run(tern, "verbs_cases", "busy", mca=IMPATIENT)
