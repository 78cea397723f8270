"""Runs each cmocka program, plain and sanitized. TERN_TEST_SEED picks other random numbers."""

from pathlib import Path

import pytest

PROGRAMS = sorted(
    source.stem for source in Path(__file__).parent.glob("*.c") if source.stem != "unit"
)


@pytest.mark.parametrize("build", ["tern", "sanitized"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_unit(request, build, name):
    build = request.getfixturevalue(build)
    assert "[  PASSED  ]" in build.run([build.program(f"unit_{name}")])
