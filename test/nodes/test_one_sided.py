"""One-sided calls on three nodes with different numbers of ranks."""

import pytest

CARRIERS = {
    "self,shm,ofi": "btl_tern_ofi_packets",
    "self,shm,tcp": "btl_tern_tcp_packets",
    "self,shm,ompi_tcp": "pml_tern_messages_on_tcp",
}
on_each = pytest.mark.parametrize("transports", CARRIERS, ids=["ofi", "tcp", "ompi_tcp"])


@on_each
@pytest.mark.parametrize("layout", [(2, 1, 1), (3, 2, 2), (1, 2, 1)], ids=str)
def test_each_rank_reaches_each(on_nodes, tern, transports, layout):
    env = {"MOVED_COUNTERS": CARRIERS[transports]}
    on_nodes(tern.program("windows"), "all_to_all", layout=layout, transports=transports, env=env)


@on_each
def test_every_operation_on_every_type(on_nodes, tern, transports):
    """Ranks 0 and 1 each reach themselves, a neighbour and remote ranks."""
    env = {"MOVED_COUNTERS": CARRIERS[transports], "TYPE_STEP": "3"}
    on_nodes(tern.program("accumulates"), layout=(2, 1, 1), transports=transports, env=env)


@on_each
def test_neighbours_and_remote_ranks_contend(on_nodes, tern, transports):
    cases = ["layouts", "atomicity", "exclusion"]
    on_nodes(tern.program("windows"), *cases, layout=(2, 1, 1), transports=transports)
