"""Runs jobs on two or three nodes, which the script cluster makes of namespaces."""

import re
import subprocess
from pathlib import Path

import pytest

CLUSTER = Path(__file__).with_name("cluster")

# mpirun and the agent that it forks both set the agent's process group. If the agent has reached
# exec by then, mpirun's call fails, which does no harm but prints this.
LATE_SETPGID = re.compile(r"^\[.*\] plm:[rs]sh: Warning: setpgid\(.*\) failed in parent .*\n", re.M)


@pytest.fixture(scope="session")
def namespaces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    trial = subprocess.run(
        [CLUSTER, "true"], cwd=folder, capture_output=True, text=True, timeout=30, check=False
    )
    if trial.returncode:
        pytest.skip(f"cannot make namespaces joined by veth pairs: {trial.stderr.strip()}")


@pytest.fixture
def on_nodes(namespaces, tern, tmp_path):
    def run(
        *command,
        layout=(1, 1),
        transports="self,shm,ofi",
        rails="rail1",
        env=None,
        timeout=50,
        ok=True,
        build=tern,
    ):
        """`layout` is the number of ranks on each node. mpirun's own traffic takes rail0, and the
        ranks' takes `rails`, or for None whatever they choose."""
        settings = {
            "NODES": str(len(layout) or 2),
            "FI_PROVIDER": "tcp;ofi_rxm",
            "OMPI_MCA_oob_tcp_if_include": "rail0",
            "PRTE_MCA_prte_if_include": "rail0",
            "OMPI_MCA_btl_tcp_if_include": rails or "",
            "OMPI_MCA_btl_tern_ofi_if_include": rails or "",
            # Both nodes would bind their ranks to the same cores.
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "PRTE_MCA_hwloc_default_binding_policy": "none",
            # No node knows that the others' ranks take turns with its own.
            "OMPI_MCA_mpi_yield_when_idle": str(int(sum(layout) > 2)),
            # If it may oversubscribe, the mpirun of 5.0 puts all ranks on the first node.
            "PRTE_MCA_rmaps_default_mapping_policy": "slot",
        }
        # unshare ignores SIGTERM, but timeout hands it to the whole process group.
        words = ["timeout", "--kill-after=2", timeout + 10, CLUSTER, "env", "-u", "FI_TCP_IFACE"]
        if rails is None:
            words += ["-u", "OMPI_MCA_btl_tcp_if_include"]
        words += [build.tern_run, *(["--transports", transports] if transports else [])]
        if layout:
            hosts = ",".join(f"node-{'abc'[node]}:{ranks}" for node, ranks in enumerate(layout))
            words += ["--host", hosts, "-np", sum(layout)]
        env = settings | (env or {})
        output = build.run([*words, *command], env=env, cwd=tmp_path, timeout=timeout, ok=ok)
        return LATE_SETPGID.sub("", output)

    return run
