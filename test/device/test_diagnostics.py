"""What tern says about device memory: its errors, tern-info and the report."""

import json
import re

import pytest


def failure(node, call, **options):
    output = node.job("failures", call, link="self", ok=False, **options)
    return " ".join(output.split()), re.search(r"^buffer (\w+)$", output, re.M)[1]


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize("failing", [None, "cuEventQuery"], ids=["too_short", "broken_device"])
@pytest.mark.parametrize(("call", "action"), [("send", "from"), ("receive", "to")])
def test_failed_copy(node, call, action, failing):
    if node.is_open_mpi_4 and failing:
        failing = "cuMemcpyAsync"  # it uses no events
    output, buffer = failure(node, call, env={"DRIVER_FAILS": failing} if failing else {})
    if node.is_open_mpi_4:
        assert re.search("CUDA: Error in cuMemcpy: .* dest=0x.* src=0x", output)
        return
    assert re.search(f"Rank 0 on \\S+ cannot copy {action} a buffer in device memory", output)
    assert f"Buffer: {buffer} Device: 0 (accelerator cuda)" in output


@pytest.mark.parametrize(
    ("call", "role"),
    [
        ("create", "the memory of a window"),
        ("attach", "memory to attach to a window"),
        ("put", "an origin buffer"),
        ("get", "a buffer for a result"),
        ("compare", "a compare buffer"),
    ],
)
def test_one_sided_is_refused(node, call, role):
    output, buffer = failure(node, call)
    assert "tern does not support one-sided calls on device memory" in output
    assert f"given it {role} there. Address: {buffer} Accelerator: cuda" in output


def device_buffers(build, env):
    return json.loads(build.run([build.tern_info, "--json"], env=env))["device_buffers"]


def test_info_with_an_accelerator(node):
    found = device_buffers(node.build, node.environment())
    assert found == {"usable": True, "accelerator": "cuda", "cause": None, "remedy": None}


def test_info_names_the_setting_that_is_in_the_way(node):
    name, value = ("opal_cuda_support", "0") if node.has_cuda else ("accelerator", "null")
    found = device_buffers(node.build, node.environment() | {f"OMPI_MCA_{name}": value})
    assert not found["usable"]
    assert name in found["cause"]
    assert name in found["remedy"]


@pytest.mark.usefixtures("stand_in")
def test_info_without_an_accelerator(tern, has_cuda):
    env = {"OMPI_MCA_opal_cuda_support": "1"} if has_cuda else {}
    found = device_buffers(tern, env)
    if found["usable"]:
        pytest.skip("this machine has a GPU's driver")
    assert found["accelerator"] is None
    assert ("libcuda.so.1" if has_cuda else "built without") in found["cause"]
    assert "device buffers:\n  usable: no\n" in tern.run([tern.tern_info], env=env)


def test_report(node, tmp_path):
    page, text, figures = (tmp_path / f"run.{kind}" for kind in ("html", "txt", "json"))
    mca = {"pml_tern_report": page, "pml_tern_more_reports": f"{text},{figures}"}
    node.job("staging", "pipelined", mca=mca)
    traffic = json.loads(figures.read_text())["traffic"]
    staged = 2 * (64 << 20) - 1
    assert traffic["staged_from_device_bytes"] == traffic["staged_to_device_bytes"] == staged
    assert "Staged: 127 MiB from devices, 127 MiB to devices." in text.read_text()
    assert "127 MiB from device memory, and 127 MiB to it" in page.read_text()
