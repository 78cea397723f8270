"""A job finds the addresses that work, and ends with their names if none does."""

import pytest

# A firewall tells the ranks' connections from mpirun's by these ports.
PORTS = {"btl_tcp_port_min_v4": 5000, "btl_tcp_port_range_v4": 10}
TO_RANKS = "tcp dport 5000-5009"
IMPATIENT = {"btl_tern_tcp_timeout": 2}
VERDICTS = pytest.mark.parametrize(
    "verdict", ["drop", "reject with tcp reset", "reject"], ids=["dropped", "refused", "rejected"]
)


def bridge(address):
    """It has a carrier, as it has with a container on it, and leads to no other node."""
    return f"""
        ip link add name docker0 up type bridge
        ip link add name outside up master docker0 type veth peer name inside
        ip link set inside up
        ip address add {address} dev docker0
        until ip -brief link show docker0 | grep -q ' UP '; do sleep 0.02; done"""


@pytest.mark.parametrize("ports", [{}, PORTS], ids=["any_ports", "same_ports"])
def test_same_address_on_every_node(job, ports):
    options = {"on_start": bridge("172.17.0.1/16"), "layout": (2, 1, 1), "rails": None}
    assert job("traffic", "short_and_long", mca=ports, **options)["strangers"] == 0


def test_common_subnet_that_is_not_connected(job, each_build):
    options = {"on_start": bridge("172.17.0.$NODE/16"), "rails": None, "build": each_build}
    assert job("traffic", "short_and_long", **options)["unusable_addresses"] > 0


def test_overtaken_attempt_does_not_hold_up_finalizing(job):
    options = {"on_start": bridge("172.17.0.$NODE/16"), "rails": None, "timeout": 20}
    job("traffic", "staggered", mca={"btl_tern_tcp_timeout": 100}, **options)


@VERDICTS
def test_first_link_filtered(job, firewall, verdict):
    rule = firewall(f"iifname rail0 {TO_RANKS} {verdict}")
    outcome = job("traffic", "long_messages", mca=PORTS, on_start=rule, rails=None)
    assert outcome["unusable_addresses"] > 0
    assert outcome.bytes_sent("rail1") > 64 << 20


@VERDICTS
def test_further_link_filtered(job, firewall, verdict):
    rule = firewall(f"iifname rail1 {TO_RANKS} {verdict}")
    outcome = job("traffic", "long_messages", mca=PORTS, on_start=rule, rails=None)
    assert outcome.bytes_sent("rail0") > 64 << 20


def test_address_that_leads_to_another_rank(job, firewall):
    rule = firewall(f"ip daddr 192.0.2.2 {TO_RANKS} dnat ip to 192.0.2.3", "nat hook output")
    options = {"on_start": f"[ $NODE != 1 ] || {rule}", "layout": (1, 1, 1), "rails": None}
    outcome = job("traffic", "short_and_long", mca=PORTS, **options)
    assert outcome["unusable_addresses"] > 0


@VERDICTS
def test_all_links_filtered(job, firewall, verdict):
    options = {"on_start": firewall(f"{TO_RANKS} {verdict}"), "rails": None}
    outcome = job(
        "traffic", "long_messages", mca=PORTS | IMPATIENT, timeout=20, ok=False, **options
    )
    outcome.expect_both_named("192.0.2.2", "198.51.100.2")


@VERDICTS
def test_sender_that_is_already_finalizing_reports_it(job, firewall, verdict):
    options = {"on_start": firewall(f"{TO_RANKS} {verdict}"), "timeout": 20, "ok": False}
    outcome = job("silence", "send_and_finalize", mca=PORTS | IMPATIENT, **options)
    outcome.expect_both_named("198.51.100.2")


def test_connections_open_and_carry_nothing(job, firewall):
    rule = firewall(f"{TO_RANKS} tcp flags & psh == psh drop")
    outcome = job(
        "traffic", "long_messages", mca=PORTS | IMPATIENT, on_start=rule, timeout=20, ok=False
    )
    outcome.expect_both_named("198.51.100.2")


def test_ipv6_only(job, ipv6, each_build):
    options = {"on_start": f"ip -4 address flush dev rail1; {ipv6}", "build": each_build}
    outcome = job("traffic", "short_and_long", layout=(2, 2), **options)
    assert outcome.bytes_sent("rail1") > 4 << 20


def test_ipv6_where_ipv4_is_filtered(job, ipv6, firewall):
    rule = firewall("iifname rail1 meta nfproto ipv4 drop")
    assert job("traffic", "short_and_long", on_start=f"{ipv6}; {rule}").bytes_sent("rail1") > 1e6


OWN_SUBNET = """
    ip address flush dev rail1
    ip address add 10.$NODE.0.1/24 dev rail1"""


def test_routed_network_without_a_common_subnet(job):
    route = "ip route add default via 10.$((3 - NODE)).0.1 dev rail1 onlink"
    outcome = job("traffic", "short_and_long", on_start=f"{OWN_SUBNET}; {route}")
    assert outcome.bytes_sent("rail1") > 1 << 20


def test_no_route(job):
    options = {"on_start": OWN_SUBNET, "mca": IMPATIENT, "timeout": 20, "ok": False}
    job("traffic", "long_messages", **options).expect_both_named("10.2.0.1")
