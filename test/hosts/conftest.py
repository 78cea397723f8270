import pytest


@pytest.fixture
def open_mpi_5(tern):
    if not tern.program("sessions").exists():
        pytest.skip("Open MPI 4.1 lacks this: run scripts/debian-root scripts/check")


@pytest.fixture(params=["shm", "ofi", "tcp"])
def between_ranks(request, tern):
    """Options for a job on one transport."""
    if request.param == "ofi" and not (tern.components / "mca_btl_tern_ofi.so").exists():
        pytest.skip("built without libfabric")
    env = {"FI_PROVIDER": "tcp;ofi_rxm"}
    return {"transports": f"self,{request.param}", "env": env, "timeout": 60}
