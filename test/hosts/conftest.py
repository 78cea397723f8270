import pytest


@pytest.fixture
def open_mpi_5(tern):
    if not tern.program("sessions").exists():
        pytest.skip("Open MPI 4.1 lacks this: run scripts/debian-root scripts/check")


@pytest.fixture
def open_mpi_6(tern):
    if not tern.is_open_mpi_6:
        pytest.skip("needs Open MPI 6.0: run scripts/debian-root --release 14 scripts/check")


@pytest.fixture(params=["shm", "ofi", "tcp", "ompi_tcp"])
def between_ranks(request, tern):
    """Options for a job on one transport."""
    if request.param == "ofi" and not (tern.components / "mca_btl_tern_ofi.so").exists():
        pytest.skip("built without libfabric")
    env = {"FI_PROVIDER": "tcp;ofi_rxm"}
    return {"transports": f"self,{request.param}", "env": env, "timeout": 60}
