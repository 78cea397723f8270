"""What tern lacks ends the job at its start, with the reason and the remedy."""

import pytest

VPROTOCOL = "tern does not support message logging (vprotocol) yet"


@pytest.mark.parametrize(
    "mca",
    [
        {"vprotocol": "pessimist"},
        {"pml_v_vprotocol": "pessimist"},
        {"pml": "tern,v", "vprotocol": "pessimist"},
    ],
    ids=["plain", "long_name", "with_pml_v"],
)
def test_vprotocol(tern, mca):
    output = tern.job("monitored", mca=mca, ok=False, timeout=60)
    assert output.count(VPROTOCOL) == 1
    assert "Leave the parameter vprotocol unset" in output


def test_excluding_a_vprotocol_is_no_request(tern):
    assert tern.job("monitored", mca={"vprotocol": "^pessimist"}, timeout=60) == ""


@pytest.mark.usefixtures("open_mpi_5")
@pytest.mark.parametrize(
    "words", [["--with-ft", "ulfm"], ["--mca", "mpi_ft_enable", "true"]], ids=["option", "mca"]
)
def test_fault_tolerance(tern, words):
    command = [tern.tern_run, *words, "-np", 2, tern.program("monitored")]
    output = tern.run(command, ok=False, timeout=60)
    assert "tern does not support fault tolerance (ULFM) yet" in output
    assert '"--mca pml ob1"' in output
