"""The MPI layers that tern is measured beside, and how a benchmark is built and run on each."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tern/bench"
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "FI_TCP_IFACE": "lo",
    "UCX_NET_DEVICES": "lo",
    "OMPI_CC": "gcc",
    "MPICH_CC": "gcc",
}
MISSED = 3  # the status of a benchmark that has run, and missed a target
TITLES = {"ob1-4": "ob1 4.1", "ob1-5": "ob1 5.0", "ucx": "UCX", "mpich": "MPICH"}
CONDA_PACKAGES = {"openmpi5": "openmpi=5 ucx libfabric", "mpich": "mpich"}

DEBIAN = "mpirun.openmpi"
OPENMPI5 = f"{CACHE}/openmpi5/bin/mpirun"
UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"


@dataclass(frozen=True)
class Contender:
    library: str  # "debian", or a key of CONDA_PACKAGES
    launcher: str


@dataclass(frozen=True)
class Setting:
    transports: str
    peers: dict[str, Contender]
    placement: str = "-np 2 --bind-to core"
    environment: str = ""
    program: str = "p2p"

    def contenders(self, prefix: Path) -> dict[str, Contender]:
        launcher = f"{shlex.quote(str(prefix))}/bin/tern-run --transports {self.transports}"
        return {"tern": Contender("debian", launcher)} | self.peers

    def command(self, contender: Contender, program: str, arguments: Iterable[str]) -> str:
        words = [str(program_for(contender.library, program)), *arguments]
        return f"env {self.environment} {contender.launcher} {self.placement} {shlex.join(words)}"


ON_NODE = {
    "ob1-4": Contender("debian", f"{DEBIAN} --mca pml ob1 --mca btl self,vader"),
    "ob1-5": Contender("openmpi5", f"{OPENMPI5} --mca pml ob1 --mca btl self,sm"),
    "ucx": Contender("openmpi5", f"env UCX_TLS=self,sm {OPENMPI5} {UCX}"),
    "mpich": Contender("mpich", f"env UCX_TLS=self,sm {CACHE}/mpich/bin/mpiexec"),
}
ON_TCP = {
    "ob1-4": Contender("debian", f"{DEBIAN} --mca pml ob1 --mca btl self,tcp"),
    "ob1-5": Contender("openmpi5", f"{OPENMPI5} --mca pml ob1 --mca btl self,tcp"),
    "ucx": Contender("openmpi5", f"env UCX_TLS=self,tcp {OPENMPI5} {UCX}"),
}
CROWDED = {name: ON_NODE[name] for name in ("ob1-4", "ob1-5", "ucx")}
EIGHT_RANKS = "-np 8 --oversubscribe --bind-to none"
SETTINGS = {
    "shm": Setting("self,shm", ON_NODE),
    "threads": Setting("self,shm", ON_NODE, environment="P2P_THREADS=1"),
    "crowded": Setting("self,shm", CROWDED, EIGHT_RANKS),
    "patterns": Setting("self,shm", ON_NODE, program="patterns"),
    "overlap": Setting("self,shm", ON_NODE, program="patterns"),
    "collectives": Setting("self,shm", ON_NODE, program="patterns"),
    "collectives-8": Setting("self,shm", CROWDED, EIGHT_RANKS, program="patterns"),
    "tcp": Setting("self,tcp", {"ob1-4": ON_TCP["ob1-4"]}),
    "tcp-patterns": Setting("self,tcp", ON_TCP, program="patterns"),
    "tcp-overlap": Setting("self,tcp", ON_TCP, program="patterns"),
    "ofi": Setting(
        "self,ofi",
        {
            "mtl-ofi": Contender(
                "debian",
                f"{DEBIAN} --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'tcp;ofi_rxm'",
            )
        },
        environment="FI_PROVIDER='tcp;ofi_rxm'",
    ),
}


@cache
def program_for(library: str, name: str = "p2p") -> Path:
    program, source = CACHE / f"{name}.{library}", HERE / f"{name}.c"
    CACHE.mkdir(parents=True, exist_ok=True)
    compiler = ["mpicc.openmpi"]
    if library in CONDA_PACKAGES:
        home = CACHE / library
        if not (home / "bin/mpicc").exists():
            create = ["micromamba", "create", "-qy", "-p", str(home), "-c", "conda-forge"]
            subprocess.run(create + CONDA_PACKAGES[library].split(), check=True, stdout=sys.stderr)
        compiler = [f"{home}/bin/mpicc", f"-Wl,-rpath,{home}/lib"]
    subprocess.run(
        [*compiler, "-O2", "-pthread", source, "-o", program], check=True, env=ENVIRONMENT
    )
    return program


def rows_of(command: str) -> list[list[str]]:
    done = subprocess.run(
        ["timeout", "-k", "5", "600", *shlex.split(command)],
        env=ENVIRONMENT,
        text=True,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\nstatus {done.returncode} from: {command}")
    return [line.split() for line in done.stdout.splitlines()]


def in_turns(names: Iterable[str], turns: int) -> Iterator[str]:
    """Forwards and backwards, so that a change in the machine meets all alike."""
    for turn in range(turns):
        yield from list(names)[:: -1 if turn % 2 else 1]


def targets_of(setting: str) -> dict[str, float]:
    rows = [line.split("#")[0].split() for line in (HERE / "targets.txt").read_text().splitlines()]
    return {row[1]: float(row[2]) for row in rows if row and row[0] == setting}
