"""What is not of the job and connects to its ports disturbs nothing, and is counted."""

import shlex
import sys
from pathlib import Path

import pytest

STRANGERS = Path(__file__).with_name("strangers.py")
MCA = {"btl_tcp_port_min_v4": 5000, "btl_tcp_port_range_v4": 2, "btl_tern_tcp_timeout": 2}
# The ports of the three ranks, which exist only in the test's namespaces.
PLACES = ["198.51.100.1:5000", "198.51.100.2:5000", "198.51.100.2:5001"]


def visit(job, kind, count, counted, **options):
    """Each rank must count so many of its strangers."""
    command = shlex.join([sys.executable, str(STRANGERS), kind, str(count), *PLACES])
    cases = ["talk_during_the_visit", "connect_afterwards", "await_their_count"]
    options |= {"on_ready": command, "layout": (1, 2), "env": {"STRANGERS": str(counted)}}
    outcome = job("visited", *cases, mca=MCA, **options)
    assert 3 * counted <= outcome["strangers"] <= 3 * count
    assert "tern" not in outcome.output and "Rank" not in outcome.output, outcome.output


@pytest.mark.parametrize("kind", ["browser", "zeros", "few_bytes", "close"])
def test_strangers_are_dropped(job, kind):
    visit(job, kind, 10, 10)


def test_port_scan(job):
    # The kernel forgets these connections before a rank hears of them.
    visit(job, "reset", 200, 0)


def test_garbage(job, each_build):
    visit(job, "garbage", 50, 50, build=each_build)


def test_more_silent_strangers_than_descriptors(job, each_build):
    limited = ["sh", "-c", 'ulimit -n 128 && exec "$@"', "sh"]
    visit(job, "silence", 400, 300, before=limited, build=each_build)
