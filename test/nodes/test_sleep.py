"""One wait for all transports: it sleeps on the networks, and keeps the short way within a node."""

import pytest

ON_TCP = {"MOVED_COUNTERS": "btl_tern_tcp_packets"}
ON_OFI = {"MOVED_COUNTERS": "btl_tern_ofi_packets"}


@pytest.fixture
def over_tcp(on_nodes, tern):
    def run(*cases, layout):
        program = tern.program("nodes_sleeper")
        on_nodes(program, *cases, layout=layout, transports="self,shm,tcp", env=ON_TCP)

    return run


def test_blocked_ranks_sleep_until_tcp_wakes_them(over_tcp):
    over_tcp("frees_its_core", "is_woken", layout=(1, 1, 1))


@pytest.mark.usefixtures("without_progress_thread")
def test_neighbours_beside_a_remote_peer(over_tcp):
    cases = ["frees_its_core", "takes_the_short_way", "rare_poll_sees_the_network"]
    over_tcp(*cases, "neighbours_do_not_starve_the_network", layout=(2, 1))


def test_threads_sleep_together(tern):
    options = {"transports": "self,tcp", "env": ON_TCP}
    tern.job("nodes_sleeper", "threads_sleep_together", **options)


def test_blocked_rank_sleeps_until_libfabric_wakes_it(on_nodes, tern):
    on_nodes(tern.program("nodes_sleeper"), "frees_its_core", "is_woken", env=ON_OFI)


def test_job_on_one_node_sleeps_without_a_thread(tern):
    tern.job("nodes_sleeper", "needs_no_thread", transports=None)


def test_stock_btl_keeps_a_rank_awake(tern):
    tern.job("nodes_sleeper", "keeps_polling", transports="self,ompi_tcp")
