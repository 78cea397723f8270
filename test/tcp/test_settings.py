"""The settings of Open MPI's tcp, as sites have typed them, and wrong ones."""

import pytest

SENT = 64 << 20  # by long_messages
INCLUDE, EXCLUDE = "btl_tcp_if_include", "btl_tcp_if_exclude"


def id_of(value):
    return "+".join(f"{name}={text}" for name, text in value.items()).replace("btl_tcp_", "")


@pytest.mark.parametrize(
    "mca",
    [
        {INCLUDE: "rail1"},
        {INCLUDE: " Rail1 , ib0,"},
        {INCLUDE: "198.51.100.0/24"},
        {INCLUDE: "lo, 198.51.100.77/16"},
        {INCLUDE: "2001:DB8::/32"},
        {INCLUDE: "rail1", EXCLUDE: ""},
        {EXCLUDE: "rail0"},
        {EXCLUDE: "lo,docker0, RAIL0"},
        {EXCLUDE: "127.0.0.1/8,192.0.2.0/24"},
        {"btl_tcp_disable_family": 4},
    ],
    ids=id_of,
)
def test_traffic_keeps_to_the_chosen_link(job, ipv6, mca):
    outcome = job("traffic", "long_messages", mca=mca, on_start=ipv6, rails=mca.get(INCLUDE))
    assert outcome.bytes_sent("rail1") > SENT
    assert outcome.bytes_sent("rail0") < 1 << 20


@pytest.mark.parametrize(
    ("mca", "words"),
    [
        ({INCLUDE: "rail1", EXCLUDE: "rail0"}, [INCLUDE, EXCLUDE]),
        ({INCLUDE: "eth7"}, [INCLUDE, "eth7"]),
        ({INCLUDE: "10.9.0.0/16"}, [INCLUDE, "10.9.0.0/16"]),
        ({INCLUDE: "rail1,198.51.100.0/33"}, [INCLUDE, "198.51.100.0/33"]),
        ({INCLUDE: "198.51.100.0/"}, [INCLUDE, "198.51.100.0/"]),
        ({EXCLUDE: "192.0.300.0/24"}, [EXCLUDE, "192.0.300.0/24"]),
        ({EXCLUDE: "lo,rail0,rail1"}, [EXCLUDE, "lo,rail0,rail1"]),
        ({"btl_tcp_port_min_v4": 70000}, ["btl_tcp_port_min_v4", "70000"]),
        ({"btl_tern_tcp_timeout": "soon"}, ["btl_tern_tcp_timeout", "soon"]),
        ({"btl_tern_tcp_connections": -3}, ["btl_tern_tcp_connections", "-3"]),
    ],
    ids=lambda value: id_of(value) if isinstance(value, dict) else "",
)
def test_wrong_setting_is_named(job, mca, words):
    options = {"rails": mca.get(INCLUDE), "timeout": 30, "ok": False}
    job("traffic", "short_and_long", mca=mca, **options).expect_words(*words)


def test_default_job_names_the_setting_that_has_left_it_no_network(on_nodes, tern):
    output = on_nodes(tern.program("tcp_traffic"), transports=None, rails="eth7", ok=False)
    assert "tcp does not reach it: on node-" in output, output
    assert 'btl_tcp_if_include "eth7"' in output, output


def test_disabled_family_is_not_a_way_out(job, ipv6, firewall):
    on_start = f"{ipv6}; {firewall('iifname rail1 meta nfproto ipv4 drop')}"
    mca = {"btl_tcp_disable_family": 6, "btl_tern_tcp_timeout": 2}
    outcome = job("traffic", "long_messages", mca=mca, on_start=on_start, timeout=20, ok=False)
    outcome.expect_both_named("198.51.100.2")


@pytest.mark.parametrize("family", [4, 6])
def test_port_range_passes_a_firewall(job, ipv6, firewall, family):
    rule = firewall("iifname rail1 tcp flags == syn tcp dport != 5000-5002 drop")
    mca = {f"btl_tcp_port_min_v{family}": 5000, f"btl_tcp_port_range_v{family}": 3}
    mca["btl_tcp_disable_family"] = 10 - family
    job("traffic", "short_and_long", mca=mca, on_start=f"{ipv6}; {rule}", layout=(3, 3))


def test_port_range_too_small(job):
    mca = {"btl_tcp_port_min_v4": 5000, "btl_tcp_port_range_v4": 2}
    outcome = job("traffic", "short_and_long", mca=mca, layout=(3, 1), timeout=30, ok=False)
    outcome.expect_words("btl_tcp_port_range_v4", "5000", "node-a")
