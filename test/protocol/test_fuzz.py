"""The packet handlers' fuzz target without libFuzzer: seeded inputs, and those that did harm."""

import struct

import pytest

RENDEZVOUS, FIN = 1, 6
PROGRESS = bytes([11])


def made_up(tag, packet):
    """The target's step that delivers these bytes. A first packet gets the right context."""
    return bytes([207, tag, len(packet) // 8, len(packet), *packet, tag == RENDEZVOUS])


def eager_part(offset, length):
    """Of a message of 100 bytes, 40 of them eager."""
    match = struct.pack("8xiiII", 0, 0, 2**32 - 1000, 0)
    return made_up(RENDEZVOUS, match + struct.pack("QQII", 100, 5, 40, offset) + bytes(length))


def test_packets(refusals, sanitized):
    assert 0 < refusals(sanitized, "packets", 2000) < 2000


@pytest.mark.parametrize("is_expected", [True, False])
def test_eager_packet_after_a_fin_that_claims_it(refusals, sanitized, is_expected):
    receive, first = bytes([0, 0, 100]), eager_part(0, 16)
    start = b"\1" + (receive + first if is_expected else first + receive) + PROGRESS
    start += made_up(FIN, struct.pack("QQ", 1, 84)) + PROGRESS
    assert refusals(sanitized, "packets", 0, start) == 0
    assert refusals(sanitized, "packets", 0, start + eager_part(16, 24)) == 1
