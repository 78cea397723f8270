"""Runs jobs on the stand-in for libibverbs. card.h has its settings and its tallies.

A test with the fixture `profile`, `link` or `network` runs on every profile. If it has the mark
`by_default`, only the variants that the mark names run, unless TERN_TEST_ALL=1.
"""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
RUN_ALL = os.environ.get("TERN_TEST_ALL") == "1"
PROFILES = ["mlx5-ib", "mlx5-roce", "e810", "bnxt_re", "qedr"]
PACKETS = "btl_tern_verbs_packets"


@dataclass
class Outcome:
    """`outcome["reads"]` is that tally over all processes, and `outcome.ranks[1]["reads"]` that of
    one. A process that was killed or has aborted prints none."""

    output: str

    @property
    def processes(self):
        lines = re.findall(r"tallies of rank (\d+):(.*)", self.output)
        return [
            (int(rank), {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)})
            for rank, line in lines
        ]

    @property
    def ranks(self):
        return dict(self.processes)

    def __getitem__(self, name):
        values = [tallies[name] for _, tallies in self.processes if name in tallies]
        assert values, f"no tally of {name}:\n{self.output}"
        return max(values) if name.startswith("peak_") else sum(values)

    @property
    def carried(self):
        """The bytes that have arrived, through any card."""
        pairs = [pair for _, tallies in self.processes for pair in tallies.items()]
        return sum(value for name, value in pairs if name.startswith("bytes_"))


@cache
def namespace_maker():
    """Words before mpirun with which it may name nodes. All share one user namespace, since a
    process cannot reach the memory of one in another. Open MPI 5.0 can leave a daemon behind after
    an abort, which then ends with the namespace of process ids. Names that are made of those ids
    need folders of their own."""
    start = 'mount -t tmpfs none /dev/shm && TMPDIR=/dev/shm "$@"; exit $?'
    own_ids = [
        "unshare",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        start,
        "sh",
    ]
    for words in own_ids, ["unshare", "--user", "--map-root-user", *own_ids]:
        trial = [*words, "unshare", "--uts", "--ipc", "true"]
        if subprocess.run(trial, capture_output=True, timeout=30, check=False).returncode == 0:
            return words
    return None


# The daemons of Open MPI 6.0 do not start with loopback alone, so they get a network of their own.
OWN_NETWORK = (
    "ip link set lo up && ip link add name launch0 up type veth peer name launch1"
    " && ip link set launch1 up && ip address add 192.0.2.1/24 dev launch0"
    ' && exec env PRTE_MCA_prte_if_include=launch0 "$@"'
)


def placement(build, nodes, ranks):
    """Returns words for before and after the launcher. Ranks fill the nodes in order."""
    if namespace_maker() is None:
        pytest.skip("needs the privilege to make namespaces")
    if isinstance(nodes, int):
        nodes = [ranks // nodes + (node < ranks % nodes) for node in range(nodes)]
    mca = dict.fromkeys(["plm_rsh_agent", "plm_ssh_agent"], HERE.parent / "verbs/as-host")
    mca |= {"if_base_do_not_resolve": 1, "hwloc_base_binding_policy": "none"}
    mca |= {"plm_rsh_no_tree_spawn": 1, "mpi_yield_when_idle": int(ranks > 2)}
    hosts = ",".join(f"node{node}:{count}" for node, count in enumerate(nodes))
    network = ["unshare", "--net", "sh", "-c", OWN_NETWORK, "sh"] if build.is_open_mpi_6 else []
    return namespace_maker() + network, mca, ["--host", hosts, "--map-by", "slot"]


def variables(card):
    """A list becomes numbers with commas between them."""
    return {
        f"CARD_{name}": ",".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in card.items()
    }


class Cards:
    profiles = PROFILES
    placement = staticmethod(placement)

    def __init__(self, plain):
        self.plain = plain

    @staticmethod
    def library(build):
        if not (build.components / "mca_btl_tern_verbs.so").exists():
            pytest.skip("built without verbs")
        return build.folder / "test/cards/.libs/card.so"

    def preload(self, build):
        """Words before a program of this build. Launchers and shells get the plain library."""
        return ["env", f"LD_PRELOAD={self.library(build)}"]

    @contextmanager
    def fabric(self, build, profile="mlx5-ib", card=None):
        """The environment of processes that share a new fabric."""
        with tempfile.TemporaryDirectory(prefix="tern-cards-") as folder:
            yield variables({"fabric": f"{folder}/fabric", "profile": profile} | (card or {})) | {
                "LD_PRELOAD": str(self.library(self.plain)),
                "ASAN_OPTIONS": build.environment["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
            }

    def command(self, build, words, profile="mlx5-ib", card=None, env=None, timeout=60, **options):
        """Runs any command, such as tern-info. Not even one that must fail may break a rule."""
        with self.fabric(build, profile, card) as own:
            output = build.run(words, env=own | (env or {}), timeout=timeout, **options)
        assert "broken rule" not in output and "the stand-in gives up" not in output, output
        return Outcome(output)

    def run(
        self,
        build,
        program,
        *cases,
        ranks=2,
        each=None,
        nodes=None,
        transports="self,verbs",
        mca=None,
        moved=(),
        still=(),
        carries=True,
        preload_from=None,
        env=None,
        **options,
    ):
        """Runs a program of test/bin under tern-run.

        `card` holds settings for all ranks, and `each` variables for every rank by itself.
        `nodes` is their number, or a list of how many ranks each has. The job fails unless tern's
        counters in `moved` count something and those in `still` not. With `carries`, the cards'
        own tallies must show that a job that succeeds has used them.
        """
        ranks = len(each) if each else sum(nodes) if isinstance(nodes, list) else ranks
        before, placing, after = placement(build, nodes, ranks) if nodes else ([], {}, [])
        words = [*before, build.tern_run, *(["--transports", transports] if transports else [])]
        words += [*build.mca_words(placing | (mca or {})), *after, "-np", ranks]
        words += [*(build.by_rank(each) if each else []), *self.preload(preload_from or build)]
        counters = {"MOVED_COUNTERS": " ".join(moved), "STILL_COUNTERS": " ".join(still)}
        words += [build.program(program), *cases]
        outcome = self.command(build, words, env=counters | (env or {}), **options)
        if carries and options.get("ok", True):
            assert outcome.carried, f"the cards have carried nothing:\n{outcome.output}"
        return outcome


@dataclass(frozen=True)
class Link:
    """One profile, as a link to the tests of test/mpi."""

    cards: Cards
    name: str
    transports, pair, packets, has_get, provider = "self,verbs", 2, PACKETS, True, None

    def run(self, build, program, *cases, moved=(), **options):
        options |= {"profile": self.name, "moved": [PACKETS, *moved]}
        return self.cards.run(build, program, *cases, **options).output

    def run_plain(self, build, program, *cases, moved=(), env=None, timeout=60, **options):
        with self.cards.fabric(build, self.name) as own:
            env = own | {"MOVED_COUNTERS": " ".join([PACKETS, *moved])} | (env or {})
            output = build.plain_job(program, *cases, env=env, timeout=timeout, **options)
        assert Outcome(output).carried, f"the cards have carried nothing:\n{output}"
        return output


@pytest.fixture(scope="session")
def cards(tern, cma_allowed):
    """The stand-in moves all data by cross-memory attach."""
    return Cards(tern)


@pytest.fixture(params=PROFILES)
def profile(request):
    return request.param


@pytest.fixture
def link(cards, profile):
    return Link(cards, profile)


@pytest.fixture
def network(link):
    return link


def pytest_configure(config):
    config.addinivalue_line("markers", "by_default(*patterns): the only variants run by default")


def is_wanted(item):
    mark = item.get_closest_marker("by_default")
    if not mark:
        return True
    if RUN_ALL:
        return not item.get_closest_marker("huge") or item.callspec.params["profile"] == PROFILES[0]
    return any(fnmatch(item.callspec.id, pattern) for pattern in mark.args)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
