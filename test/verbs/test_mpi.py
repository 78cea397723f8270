"""The tests of test/mpi that take any transport, on verbs."""

import inspect
import runpy
from pathlib import Path

import pytest

for module in ("point_to_point", "protocols", "jobs", "floods", "one_sided", "progress"):
    found = runpy.run_path(str(Path(__file__).parents[1] / "mpi" / f"test_{module}.py"))
    for name, test in found.items():
        # The virtual machine has 2 GiB of memory.
        is_wanted = name.startswith("test_") and name != "test_above_4_gib"
        if is_wanted and {"link", "network"} & set(inspect.signature(test).parameters):
            globals()[name] = test
del test


@pytest.mark.short("rxe")
def test_progress_thread_on_a_device(tern, link):
    cases = "both_away", "held_sends", "cancels", "target_away"
    link.run(tern, "away", *cases, moved=["pml_tern_progress_thread_bytes"])
