"""What Open MPI 5.0 has and 4.1 has not."""

import pytest

pytestmark = pytest.mark.usefixtures("open_mpi_5")


@pytest.mark.parametrize(
    "case", ["repeated", "straggler", "from_groups", "beside_world", "early_end"]
)
def test_sessions(tern, between_ranks, case):
    assert tern.job("sessions", case, ranks=4, **between_ranks) == ""


@pytest.mark.parametrize("case", ["repeated", "from_groups", "stale", "threads"])
def test_sessions_sanitized(sanitized, case):
    sanitized.job("sessions", case, mca={"hwloc_base_binding_policy": "none"}, timeout=60)


def test_message_for_a_freed_communicator_is_not_kept(tern):
    tern.job("sessions", "too_late")


def test_partitioned(tern, between_ranks):
    tern.job("partitioned", **between_ranks)


def test_display_comm(tern, between_ranks):
    output = tern.job("monitored", mca={"ompi_display_comm": "mpi_init"}, **between_ranks)
    transport = between_ranks["transports"].removeprefix("self,")
    assert f"tern;{transport}" in output.split("Connection summary")[1]
