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


@pytest.mark.usefixtures("open_mpi_5")
def test_device_memory(tern):
    mca = {"pml": "tern", "btl": "tern_self,tern_shm"}
    options = {"folders": [tern.folder / "test/hosts/.libs"], "timeout": 60}
    output = tern.plain_job("monitored", mca=mca, ok=False, **options)
    assert output.count("tern does not support device memory yet") == 1
    assert 'accelerator "pretend"' in output
    assert '"--mca accelerator null"' in output
    tern.plain_job("monitored", mca=mca | {"accelerator": "null"}, **options)


def test_device_memory_on_open_mpi_4(tern, tmp_path):
    """Any library will do for the driver's, since tern only looks whether it is there."""
    facts = (tern.folder / "ompi_info.txt").read_text()
    if "ompi:version:full:4." not in facts or "built_with_cuda_support:value:true" not in facts:
        pytest.skip("needs an Open MPI 4.1 with CUDA: run scripts/check-hosts conda-4.1.4")
    tern.job("monitored", mca={"opal_cuda_support": 1}, timeout=60)
    (tmp_path / "libcuda.so.1").symlink_to(tern.folder / "test/cli/.libs/other_mpi.so")
    options = {"env": {"LD_LIBRARY_PATH": str(tmp_path)}, "timeout": 60}
    output = tern.job("monitored", mca={"opal_cuda_support": 1}, ok=False, **options)
    assert output.count("tern does not support device memory yet") == 1
    assert '"--mca opal_cuda_support 0"' in output
    tern.job("monitored", mca={"opal_cuda_support": 0}, **options)
