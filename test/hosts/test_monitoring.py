"""Open MPI's monitoring, wrapped around tern."""

import re

import pytest

MONITORING = {
    "pml": "tern,monitoring",
    "pml_monitoring_enable": 2,
    "pml_monitoring_enable_output": 3,
}


@pytest.fixture(autouse=True, scope="module")
def working_monitoring(tern):
    if not tern.is_open_mpi_6:
        return
    on_ob1 = tern.mca_words({"pml": "ob1,monitoring", "pml_monitoring_enable": 2})
    command = ["timeout", 60, tern.mpirun, *on_ob1, "-np", 2, tern.program("monitored")]
    with tern.start(command) as process:
        output = process.communicate()[0]
    if "Segmentation fault" in output and "mca_common_monitoring_add_procs" in output:
        pytest.skip("this Open MPI's monitoring crashes in MPI_Init, also around ob1")


def test_counts_what_tern_carries(tern, tmp_path):
    mca = MONITORING | {"pml_monitoring_filename": tmp_path / "traffic"}
    moved = {"MOVED_COUNTERS": "pml_tern_eager_messages btl_tern_shm_packets"}
    tern.job("monitored", mca=mca, env=moved, timeout=60)
    profile = (tmp_path / "traffic.0.prof").read_text()
    found = re.search(r"^E\t0\t1\t(\d+) bytes\t(\d+) msgs sent", profile, re.M)
    assert found, profile
    # MPI_Start goes past the monitoring, with ob1 too, so the persistent sends are not counted.
    assert (int(found[1]), int(found[2])) == (100010, 2)


def test_programs_work_beneath_it(tern, tmp_path):
    mca = MONITORING | {"pml_monitoring_filename": tmp_path / "traffic"}
    tern.job("modes", mca=mca, timeout=60)
    tern.job("layers", "collectives", ranks=3, mca=mca, timeout=60)
