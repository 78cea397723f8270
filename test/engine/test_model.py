"""Spin checks the progress lock under a weaker order of loads and stores than x86 can show."""

import re
from pathlib import Path

import pytest

MODEL = Path(__file__).with_name("progress_lock.pml")
HEADER, SOURCE = "pml/core/progress_lock.h", "pml/core/progress_lock.c"
SOURCES = {
    "BEGIN_IS_ORDERED": (HEADER, "tern_call_begin", "atomic_signal_fence(memory_order_seq_cst)"),
    "END_RELEASES": (HEADER, "tern_call_end", "memory_order_release"),
    "THREAD_FENCES": (SOURCE, "tern_progress_lock_take", "MEMBARRIER_CMD_PRIVATE_EXPEDITED"),
    "THREAD_ACQUIRES": (SOURCE, "is_in_call", "memory_order_acquire"),
}


def test_progress_lock_excludes_and_loses_nothing(spin):
    output = spin(MODEL, SOURCES)
    assert "errors: 0" in output and "too small" not in output, output
    for side in "application", "thread":
        assert re.search(rf"unreached in proctype {side}\s+\(0 of", output), output


@pytest.mark.parametrize("switch", SOURCES)
def test_progress_lock_fails_without(spin, switch):
    output = spin(MODEL, SOURCES, **{switch: False})
    assert "errors: 1" in output and "assertion violated" in output, output
