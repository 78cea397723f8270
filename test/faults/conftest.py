"""Runs the fault programs, and reads the tallies that they print."""

import re
from dataclasses import dataclass

import pytest


@dataclass
class Outcome:
    """`outcome["retries"]` is that counter's sum over the ranks."""

    output: str

    def __getitem__(self, name):
        found = re.search(rf"^tally (?:pml_tern_|btl_tern_shm_)?{name} (\d+)$", self.output, re.M)
        assert found, f"no tally of {name}:\n{self.output}"
        return int(found[1])


@pytest.fixture(scope="session")
def run():
    def run_cases(build, program, *cases, chaos=None, mca=None, timeout=60, **options):
        """On shm, or on the chaos BTL if `chaos` holds its parameters."""
        settings = {"pml": "tern", "btl": "tern_self,tern_shm", "orte_base_help_aggregate": 0}
        if chaos is not None:
            settings["btl"] += ",chaos"
            settings |= {f"btl_chaos_{name}": value for name, value in chaos.items()}
            options["folders"] = [build.folder / "test/faults/.libs"]
        words = [f"fault_{program}", "open_tallies", *cases, "print_tallies"]
        settings |= mca or {}
        return Outcome(build.plain_job(*words, mca=settings, timeout=timeout, **options))

    return run_cases


@pytest.fixture(params=["tern", "sanitized"])
def each_build(request):
    return request.getfixturevalue(request.param)
