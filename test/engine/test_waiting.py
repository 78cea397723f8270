"""Spin, yield and sleep."""

import os

import pytest


def test_blocked_rank_sleeps_until_woken(tern):
    tern.job("fault_waiting", "sleeps_until_woken", timeout=30)


def test_mpi_test_never_sleeps(tern):
    tern.job("fault_waiting", "test_never_sleeps")


@pytest.mark.parametrize("is_told", [0, 1])
def test_eight_ranks_on_one_core(tern, is_told):
    """ompi#10426"""
    mca = {"mpi_yield_when_idle": is_told, "mpi_oversubscribe": is_told}
    rank = ["taskset", "-c", min(os.sched_getaffinity(0)), tern.program("fault_waiting")]
    tern.run([tern.tern_run, *tern.mca_words(mca), "-np", 8, *rank, "token_ring"])


def test_long_array_is_not_scanned_while_nothing_completes(tern):
    tern.job("fault_waiting", "array_is_not_rescanned")


@pytest.mark.parametrize("case", ["collective_beside_a_wait", "collective_that_begins_locally"])
def test_nonblocking_collective_gets_on_during_any_wait(tern, case):
    tern.job("fault_yields", case, mca={"mpi_yield_when_idle": 1})


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a core for each of two ranks")
@pytest.mark.parametrize("transports", ["self,shm", "self,tcp", "self,ompi_tcp"])
@pytest.mark.parametrize("nice", ["0", "19"])
def test_stranger_gets_few_time_slices(tern, nice, transports):
    cores = tern.by_rank({"CORE": core} for core in sorted(os.sched_getaffinity(0))[:2])
    job = [tern.tern_run, "--transports", transports, "--mca", "mpi_yield_when_idle", 0, "-np", 2]
    tern.run([*job, *cores, tern.program("fault_yields"), "beside_a_stranger"], env={"NICE": nice})
