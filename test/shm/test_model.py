"""Spin checks the ring and the doorbell under a weaker order of loads and stores than x86 can show.

ompi PR 5536, ompi#6014
"""

import re
from pathlib import Path

import pytest

MODEL = Path(__file__).with_name("ring.pml")
RING, SPACE = "btl/shm/ring.h", "btl/shm/space.h"
SOURCES = {
    "PUBLISH_RELEASES": (RING, "tern_ring_publish", "memory_order_release"),
    "RETURN_RELEASES": (SPACE, "tern_space_release_to", "memory_order_release"),
    "PEEK_ACQUIRES": (RING, "tern_reader_peek", "memory_order_acquire"),
    "ROOM_ACQUIRES": (SPACE, "tern_space_reaches", "memory_order_acquire"),
    "REWIND_IS_ATOMIC": (SPACE, "tern_space_rewind", "atomic_compare_exchange"),
    "SOME_LAPS_ARE_FULL": (RING, "tern_reader_rewind", "% TERN_FULL_LAP_EVERY"),
}


def check(spin, **changes):
    return spin(MODEL, SOURCES, **{"FIRST_NAP_ENDS": True} | changes)


def test_no_wrong_byte_and_no_lost_wake_up(spin):
    output = check(spin)
    assert "errors: 0" in output and "too small" not in output, output
    assert re.search(r"unreached in proctype receiver\s+\(0 of", output), output


@pytest.mark.parametrize(
    ("switch", "finding"),
    [
        ("PUBLISH_RELEASES", "assertion violated (body=="),
        ("RETURN_RELEASES", "assertion violated (body=="),
        ("PEEK_ACQUIRES", "assertion violated (body=="),
        ("ROOM_ACQUIRES", "assertion violated (body=="),
        ("REWIND_IS_ATOMIC", "invalid end state (at"),
        ("SOME_LAPS_ARE_FULL", "assertion violated  !("),
        ("FIRST_NAP_ENDS", "invalid end state (at"),
    ],
)
def test_check_fails_without(spin, switch, finding):
    output = check(spin, **{switch: False})
    assert "errors: 1" in output and finding in output, output
