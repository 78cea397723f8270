"""Spin checks the ring and the doorbell under a weaker order of loads and stores than x86 can show.

ompi PR 5536, ompi#6014
"""

import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
pytestmark = pytest.mark.usefixtures("full_installation")

# The model follows the source: a switch is on while the function in btl/shm has the text.
SOURCES = {
    "PUBLISH_RELEASES": ("ring.h", "tern_ring_publish", "memory_order_release"),
    "RETURN_RELEASES": ("space.h", "tern_space_release_to", "memory_order_release"),
    "PEEK_ACQUIRES": ("ring.h", "tern_reader_peek", "memory_order_acquire"),
    "ROOM_ACQUIRES": ("space.h", "tern_space_reaches", "memory_order_acquire"),
    "REWIND_IS_ATOMIC": ("space.h", "tern_space_rewind", "atomic_compare_exchange"),
    "SOME_LAPS_ARE_FULL": ("ring.h", "tern_reader_rewind", "% TERN_FULL_LAP_EVERY"),
}


def source_has(header, function, text):
    source = (HERE.parents[1] / "btl/shm" / header).read_text()
    code = re.sub(r"/\*.*?\*/", "", source, flags=re.S)
    return text in re.search(rf"^\w[^\n]* {function}\(.*?^}}", code, re.M | re.S)[0]


def check(folder, **changes):
    switches = {name: source_has(*place) for name, place in SOURCES.items()}
    switches["FIRST_NAP_ENDS"] = True
    defines = [f"-D{name}={int(value)}" for name, value in (switches | changes).items()]
    options = {"cwd": folder, "check": True, "capture_output": True, "text": True, "timeout": 120}
    subprocess.run(["spin", *defines, "-a", HERE / "ring.pml"], **options)
    subprocess.run(["gcc", "-w", "-DSAFETY", "pan.c", "-o", "pan"], **options)
    return subprocess.run(["./pan", "-w22"], **options).stdout


def test_no_wrong_byte_and_no_lost_wake_up(tmp_path):
    output = check(tmp_path)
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
def test_check_fails_without(tmp_path, switch, finding):
    output = check(tmp_path, **{switch: False})
    assert "errors: 1" in output and finding in output, output
