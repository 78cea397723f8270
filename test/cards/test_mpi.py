"""The tests of test/mpi that take any transport, on each profile of the stand-in."""

import inspect
import runpy
from pathlib import Path

for module in ("point_to_point", "protocols", "jobs", "floods", "one_sided"):
    found = runpy.run_path(str(Path(__file__).parents[1] / "mpi" / f"test_{module}.py"))
    for name, test in found.items():
        if name.startswith("test_") and {"link", "network"} & {*inspect.signature(test).parameters}:
            globals()[name] = test
del test
