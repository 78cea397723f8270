"""The application's threads and the listener, under ThreadSanitizer."""

import runpy
from pathlib import Path

import pytest

RACES = runpy.run_path(str(Path(__file__).parents[1] / "mpi/test_races.py"))


@pytest.mark.parametrize(("profile", "connections"), [("mlx5-ib", 1), ("qedr", 0)])
def test_no_race(race_checked, cards, profile, connections):
    env = RACES["TSAN"] | {"TRAFFIC_ROUNDS": "4"}
    options = {"profile": profile, "card": {"lost_percent": 2}, "ranks": 3, "env": env}
    mca = RACES["UNBOUND"] | {"btl_tern_verbs_max_connections": connections}
    options["moved"] = ["btl_tern_verbs_resent_datagrams"]
    cards.run(race_checked, "traffic", "threads", mca=mca, preload_from=cards.plain, **options)
