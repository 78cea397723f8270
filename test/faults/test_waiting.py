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
