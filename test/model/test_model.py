"""Spin checks the ring and the doorbell under a weaker order of stores than x86 can show.

ompi PR 5536, ompi#6014
"""

import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
pytestmark = pytest.mark.usefixtures("full_installation")


def releases(header, function):
    """The model follows the source, so that a release which is taken out there fails the check."""
    source = (HERE.parents[1] / header).read_text()
    return "memory_order_release" in re.search(rf" {function}\(.*?^}}", source, re.M | re.S)[0]


def check(folder, **changes):
    switches = {
        "PUBLISH_RELEASES": releases("btl/shm/ring.h", "tern_ring_publish"),
        "RETURN_RELEASES": releases("btl/shm/space.h", "tern_space_release_to"),
        "FIRST_NAP_ENDS": True,
    }
    defines = [f"-D{name}={int(value)}" for name, value in (switches | changes).items()]
    options = {"cwd": folder, "check": True, "capture_output": True, "text": True, "timeout": 120}
    subprocess.run(["spin", *defines, "-a", HERE / "ring.pml"], **options)
    subprocess.run(["gcc", "-w", "-DSAFETY", "pan.c", "-o", "pan"], **options)
    return subprocess.run(["./pan", "-w20"], **options).stdout


def test_no_wrong_byte_and_no_lost_wake_up(tmp_path):
    output = check(tmp_path)
    assert "errors: 0" in output and "too small" not in output, output
    assert re.search(r"unreached in proctype receiver\s+\(0 of", output), output


@pytest.mark.parametrize(
    ("switch", "finding"),
    [
        ("PUBLISH_RELEASES", "assertion violated"),
        ("RETURN_RELEASES", "assertion violated"),
        ("FIRST_NAP_ENDS", "invalid end state (at"),
    ],
)
def test_check_fails_without(tmp_path, switch, finding):
    output = check(tmp_path, **{switch: False})
    assert "errors: 1" in output and finding in output, output
