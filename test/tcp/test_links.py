"""Which links carry the traffic, and sockets that take little at a time."""

import pytest

SENT = 64 << 20  # by long_messages


def test_two_links_share_long_messages(job, each_build):
    outcome = job("traffic", "long_messages", rails=None, build=each_build)
    assert outcome["rma_bytes"] > SENT // 2
    assert min(outcome.bytes_sent("rail0"), outcome.bytes_sent("rail1")) > SENT // 4


def test_two_addresses_of_one_link_are_one_link(job, ipv6):
    outcome = job("traffic", "long_messages", on_start=ipv6)
    assert outcome["open_connections"] <= 2


@pytest.mark.parametrize("rails", ["rail1", None], ids=["one_link", "two_links"])
def test_tiny_socket_buffers(job, each_build, rails):
    tiny = {"btl_tcp_sndbuf": 4096, "btl_tcp_rcvbuf": 4096}
    outcome = job("traffic", "all_sizes", mca=tiny, rails=rails, build=each_build)
    # With the kernel's own sizes, the 25 MB take a few hundred.
    assert outcome["writes"] > 1000
