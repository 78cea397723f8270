"""The choice of address and the settings for lossless Ethernet, as the device and the wire show."""

import re

import pytest

VERBOSE = {"btl_tern_verbs_verbose": "true"}
APART = [{"if_include": "rxe0"}, {"if_exclude": "rxe0"}]
CAPTURE = """
tcpdump -Z root -U -s 96 -i port0 -w /tmp/capture udp port 4791 2>/tmp/listening &
until grep -qs listening /tmp/listening; do sleep 0.1; done
{}
sleep 1; kill $!; wait; rm /tmp/listening
tcpdump -Z root -ntv -r /tmp/capture | paste - - | sed 's/^/packet /' | head -n 300
"""


def connections(output):
    """What ibv_query_qp has told each rank."""
    return sorted(re.findall(r"^tern: rank \d to rank \d on (.*)$", output, re.M))


def verbs(**settings):
    return VERBOSE | {f"btl_tern_verbs_{name}": value for name, value in settings.items()}


def captured(output):
    packets = re.findall(r"^packet .*", output, re.M)
    found = [
        re.search(r"(?:tos|class) (0x\w+).*\s(\S+)\.\d+ > (\S+)\.4791", line) for line in packets
    ]
    assert len(found) > 100 and all(found), output
    return {match.groups() for match in found}


@pytest.mark.short
def test_settings_reach_the_queue_pair_and_the_wire(tern, rxe):
    mca = verbs(gid=" 198.51.100.0/24 ", service_level=3, traffic_class="0x68")
    each = [APART[0] | {"read_depth": 100}, APART[1] | {"read_depth": 4}]
    options = {
        "each": each,
        "wrapper": ["env", f"LD_PRELOAD={tern.folder}/test/verbs/.libs/spy.so"],
    }
    with rxe.devices(2):
        output = rxe.run(tern, "verbs_cases", "mixed", mca=mca, around=CAPTURE, **options)
    asked = set(re.findall(r"^spy: (.*)$", output, re.M))
    assert asked == {"queue pair at level 3", "address handle at level 3"}
    path = "index 2, service level 0, traffic class 104, MTU 1024, reads 4 out and 4 in"
    ends = "198.51.100.1", "198.51.100.2"
    assert connections(output) == [
        f"rxe0:1: RoCE v2, {ends[0]} to {ends[1]}, {path}",
        f"rxe1:1: RoCE v2, {ends[1]} to {ends[0]}, {path}",
    ]
    # The first packets are the connection requests.
    assert captured(output) == {("0x68", *ends), ("0x68", *ends[::-1])}


def test_routable_address_and_smaller_mtu_by_default(tern, rxe):
    """ucx#2501, ucx#6000, ompi#9881: index 0 is link-local."""
    mtu = "ip link set rdma0 mtu {0}; ip link set port0 mtu {0}"
    with rxe.devices(2), rxe.changed(mtu.format(9000), mtu.format(1500)):
        output = rxe.run(tern, "verbs_cases", "mixed", mca=VERBOSE, each=APART, around=CAPTURE)
        assert "4096" in rxe.shell("ibv_devinfo -d rxe0 | grep active_mtu")
    assert connections(output)[0].startswith("rxe0:1: RoCE v2, 192.0.2.1 to 192.0.2.2, index 1,")
    assert all("MTU 1024" in connection for connection in connections(output))
    assert {packet[1] for packet in captured(output)} == {"192.0.2.1", "192.0.2.2"}


@pytest.mark.parametrize(
    ("gid", "chosen"),
    [
        ("198.51.100.1", "198.51.100.1, index 2"),
        ("0000:0000:0000:0000:0000:FFFF:C633:6401", "198.51.100.1, index 2"),
        ("FE80::/10", "fe80::ff:fe00:1, index 0"),
    ],
)
def test_address_by_value(tern, rxe, gid, chosen):
    output = rxe.run(tern, "verbs_cases", "mixed", mca=verbs(gid=gid, roce_version="V2"))
    assert [chosen in connection for connection in connections(output)] == [True, True]


def test_table_with_a_hole(tern, rxe):
    address = "ip address {} 192.0.2.1/24 dev rdma0"
    with rxe.changed(address.format("delete"), address.format("add")):
        output = rxe.run(tern, "verbs_cases", "mixed", mca=VERBOSE)
    assert "198.51.100.1, index 2" in connections(output)[0]


@pytest.mark.short
def test_address_that_moves_in_the_table(tern, rxe):
    """Its old place stays taken while an address handle uses it."""
    address = "ip address {} 192.0.2.1/24 dev rdma0; sleep 1"
    env = {"CUT": "; ".join(address.format(verb) for verb in ("delete", "add"))}
    with rxe.devices(2), rxe.changed(":", env["CUT"]):
        output = rxe.run(tern, "verbs_cases", "cut", mca=VERBOSE, each=APART, env=env)
    assert "192.0.2.1 to 192.0.2.2, index 3," in connections(output)[0], output


def test_depths_of_unlike_ranks(tern, link):
    output = link.run(tern, "verbs_cases", "mixed", mca=VERBOSE, each=[{"read_depth": 2}, {}])
    assert [text.endswith("reads 2 out and 2 in") for text in connections(output)] == [True, True]


@pytest.mark.parametrize(
    "mca", [verbs(gid="203.0.113.0/24"), verbs(roce_version=1)], ids=["gid", "version"]
)
def test_nothing_fits(tern, rxe, mca):
    output = rxe.run(tern, "verbs_cases", "mixed", mca=mca, ok=False)
    assert output.count("rxe0:1 has no address that fits") == 1
    assert "rxe1:1 is not active" in output
    for row in ("0 +fe80::ff:fe00:1", "1 +192.0.2.1", "2 +198.51.100.1"):
        assert re.search(rf"index {row} +RoCE v2 +rdma0", output), output


def test_no_family_in_common(tern, rxe):
    each = [{"gid": "192.0.2.1"}, {"gid": "fe80::/64"}]
    output = rxe.run(tern, "verbs_cases", "mixed", each=each, ok=False)
    assert "no addresses of the same kind" in output
    assert re.search(r"index 1 +192.0.2.1 +RoCE v2", output)
    assert re.search(r"index 0 +fe80::ff:fe00:1 +RoCE v2", output)


def refusal(tern, **settings):
    if not (tern.components / "mca_btl_tern_verbs.so").exists():
        pytest.skip("built without verbs")
    return tern.job("verbs_cases", ranks=1, transports="verbs", mca=verbs(**settings), ok=False)


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("service_level", "16", "from 0 to 15"),
        ("traffic_class", "256", "from 0 to 255"),
        ("roce_version", "3", "one of: auto 1 2"),
        ("gid", "3", "not an index"),
    ],
)
def test_bad_value(tern, name, value, remedy):
    output = refusal(tern, **{name: value})
    assert f"btl_tern_verbs_{name}" in output and f'"{value}"' in output and remedy in output


def test_device_that_does_not_exist(tern):
    output = refusal(tern, if_include="nosuch")
    assert "finds no port" in output and '"nosuch"' in output
