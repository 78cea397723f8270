"""scripts/layers, on small trees of its own."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/layers"


def check(top, files):
    for directory in "btl", "cli", "common", "host", "include", "osc", "pml", "util":
        (top / directory).mkdir()
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return subprocess.run([SCRIPT, top], capture_output=True, text=True, timeout=60)


def check_include(top, layer, header):
    source = f'/* A job. */\n#include <stdio.h>\n#include "{header.removeprefix("include/")}"\n'
    return check(top, {f"{layer}/a.c": source, header: "/* Another job. */\n"})


@pytest.mark.parametrize(
    ("upper", "lower"),
    [
        ("common", "host"),
        ("host", "util"),
        ("util", "include/tern"),
        ("btl/new", "btl/common"),
        ("pml/core", "pml/match"),
        ("pml/protocol", "pml/engine"),
        ("pml/report", "pml/protocol"),
        ("pml/api", "util"),
        ("pml", "osc"),
        ("cli/check", "cli"),
    ],
)
def test_include_may_point_down_and_not_up(tmp_path_factory, upper, lower):
    assert check_include(tmp_path_factory.mktemp("down"), upper, f"{lower}/b.h").returncode == 0
    result = check_include(tmp_path_factory.mktemp("up"), lower, f"{upper}/b.h")
    assert result.returncode == 1
    assert result.stderr == f"{lower}/a.c:3: {lower} may not include {upper}/b.h\n"


@pytest.mark.parametrize(
    ("layer", "header"),
    [
        ("btl/shm", "btl/ofi/b.h"),
        ("btl/shm", "pml/match/b.h"),
        ("pml/core", "btl/common/b.h"),
        ("pml/match", "host/b.h"),
        ("pml/core", "pml/core/../api/b.h"),
    ],
)
def test_include_may_not_point_across(tmp_path, layer, header):
    result = check_include(tmp_path, layer, header)
    assert result.returncode == 1 and f"may not include {header}" in result.stderr


def test_file_must_name_its_job(tmp_path):
    result = check(tmp_path, {"util/a.h": "#pragma once\n"})
    assert result.returncode == 1 and "util/a.h:1: no first comment" in result.stderr
