"""Times from p2p.c and patterns.c, sorted by how far apart the two cores were.

A virtual machine's cores may share a cache in one second and not in the next, which changes most
times threefold. Only rounds at the same distance are fit to be compared.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from peers import Setting, in_turns, rows_of

DISTANCES = ("near", "far")
FAR = 1.8  # times the shortest crossings
LEAST_ROUNDS = 3  # since the cores may move and move back within one


class Rounds:
    def __init__(self, rows: Iterable[tuple[str, list[str]]]) -> None:
        """Each line of output comes with the name of the layer that printed it."""
        rounds = [
            (name, row[1], float(row[2]), float(row[3]), float(row[4]))
            for name, row in rows
            if row[:1] == ["round"]
        ]
        self.names = list(dict.fromkeys(row[0] for row in rounds))
        far_from = FAR * statistics.quantiles((row[3] for row in rounds), n=50)[0]
        self.times: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        self.crossings: dict[str, list[float]] = defaultdict(list)
        for name, workload, time, before, after in rounds:
            if (before > far_from) == (after > far_from):
                distance = DISTANCES[before > far_from]
                self.times[name, workload, distance].append(time)
                self.crossings[distance].append(before)

    def median(self, name: str, workload: str, distance: str) -> float | None:
        times = self.times[name, workload, distance]
        return statistics.median(times) if times else None

    def title(self, distance: str) -> str:
        """If the cores never moved, nothing tells whether they were near or far."""
        apart = f"{statistics.median(self.crossings[distance]):.0f} ns apart"
        return f"{distance} cores ({apart})" if len(self.crossings) > 1 else f"cores {apart}"

    def distances(self, workload: str) -> list[str]:
        """Those at which every layer has run it."""
        return [
            distance
            for distance in DISTANCES
            if all(len(self.times[name, workload, distance]) >= LEAST_ROUNDS for name in self.names)
        ]


def measure(
    setting: Setting, prefix: Path, workloads: list[str], turns: int, seconds: float = 0.005
) -> Rounds:
    """A round lasts at least so many seconds.

    A workload gets more turns until all layers have run it at one distance.
    """
    setting = replace(
        setting, environment=f"{setting.environment} P2P_DISTANCE=1 P2P_ROUND_SECONDS={seconds}"
    )
    contenders = setting.contenders(prefix)
    rows: list[tuple[str, list[str]]] = []
    pending = workloads
    while pending:
        rows += (
            (name, row)
            for name in in_turns(contenders, turns)
            for row in rows_of(setting.command(contenders[name], setting.program, pending))
        )
        rounds = Rounds(rows)
        pending = [workload for workload in pending if not rounds.distances(workload)]
    return rounds
