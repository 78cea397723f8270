"""A send that has completed arrives, whatever its sender does next, and in few system calls."""

import pytest

CONTACT = pytest.mark.parametrize("first", [[], ["contact"]], ids=["unconnected", "connected"])
TINY_BUFFERS = {"btl_tcp_sndbuf": 4096, "btl_tcp_rcvbuf": 4096}


@CONTACT
@pytest.mark.parametrize("case", ["one_send", "blocking_sends", "completed_burst"])
@pytest.mark.usefixtures("without_progress_thread")
def test_completed_sends_arrive_while_the_sender_computes(job, first, case):
    """The transport keeps this promise by itself."""
    job("delivery", *first, case)


@CONTACT
@pytest.mark.usefixtures("without_progress_thread")
def test_so_do_more_than_the_socket_takes(job, each_build, first):
    cases = [*first, "more_than_the_socket_takes"]
    outcome = job("delivery", *cases, mca=TINY_BUFFERS, build=each_build)
    # The kernel doubles both sizes.
    assert outcome["completed_bytes"] > 2 * sum(TINY_BUFFERS.values())


def test_burst_takes_few_writes(job):
    outcome = job("delivery", "contact", "bursts")
    assert outcome["held"] > 0
    assert outcome["bursts_in_few_writes"] >= 10  # of 50


def test_every_wait_and_test_writes_what_is_held_though_its_request_is_complete(job):
    assert job("delivery", "contact", "burst_ended_by_a_wait")["calls_that_write"] == 8


def test_lone_message_is_one_write_and_not_held(job):
    outcome = job("delivery", "contact", "ping_pong")
    assert outcome["lone_held"] == 0
    assert 1000 <= outcome["lone_writes"] < 1050


def test_sends_with_computing_between_them_are_not_held(job):
    assert job("delivery", "contact", "spaced_sends")["lone_held"] == 0


@pytest.mark.parametrize("mca", [{}, TINY_BUFFERS], ids=["plain", "tiny_buffers"])
def test_child_that_finalizes_at_once_loses_nothing(job, mca):
    options = {"before": ["--host", "node-a:1,node-b:1", "-np", 1], "layout": ()}
    mca = mca | {"btl_tern_tcp_timeout": 2}
    outcome = job("hasty_child", "spawn_and_receive", mca=mca, **options)
    assert outcome["read_after_the_child_left"] > 0
