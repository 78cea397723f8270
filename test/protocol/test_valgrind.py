"""What memcheck sees of received data, and costs that callgrind counts in instructions."""

import re

import pytest

pytestmark = pytest.mark.usefixtures("full_installation")


def test_received_bytes_are_defined(tern):
    rank = ["valgrind", "-q", tern.program("fault_under_valgrind"), "received_bytes"]
    output = tern.run([tern.tern_run, "--mca", "pml_tern_protocol", "put", "-np", 2, *rank])
    assert "use_unwritten" in output
    assert "use_received" not in output


def test_cancel_costs_the_same_in_a_long_queue(tern, tmp_path):
    options = ["--toggle-collect=cancel_scattered", "--dump-after=cancel_scattered"]
    rank = ["valgrind", "--tool=callgrind", "--callgrind-out-file=counts", *options]
    rank += [tern.program("fault_under_valgrind"), "cancelled_sends"]
    tern.run([tern.tern_run, "-np", 1, *rank], cwd=tmp_path)
    of_1000, of_8000 = (
        int(re.search(r"^totals: (\d+)", (tmp_path / f"counts.{dump}").read_text(), re.M)[1])
        for dump in (1, 2)
    )
    assert 4 * of_1000 < of_8000 < 12 * of_1000
