"""Runs jobs on two nodes, which the script two-nodes makes of namespaces."""

import subprocess
from pathlib import Path

import pytest

TWO_NODES = Path(__file__).with_name("two-nodes")


@pytest.fixture(scope="session")
def namespaces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    trial = subprocess.run(
        [TWO_NODES, "true"], cwd=folder, capture_output=True, text=True, timeout=30, check=False
    )
    if trial.returncode:
        pytest.skip(f"cannot make namespaces joined by veth pairs: {trial.stderr.strip()}")


@pytest.fixture
def on_two_nodes(namespaces, tern, tmp_path):
    def run(
        *command,
        ranks_each=1,
        transports="self,shm,ofi",
        rails="rail1",
        env=None,
        timeout=50,
        ok=True,
    ):
        """mpirun's own traffic takes rail0."""
        settings = {
            "FI_PROVIDER": "tcp;ofi_rxm",
            "OMPI_MCA_oob_tcp_if_include": "rail0",
            "PRTE_MCA_if_include": "rail0",
            "OMPI_MCA_btl_tcp_if_include": rails,
            "OMPI_MCA_btl_tern_ofi_if_include": rails,
            # Both nodes would bind their ranks to the same cores.
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "PRTE_MCA_hwloc_default_binding_policy": "none",
            # If it may oversubscribe, the mpirun of 5.0 puts all ranks on the first node.
            "PRTE_MCA_rmaps_default_mapping_policy": "slot",
        }
        # unshare ignores SIGTERM, but timeout hands it to the whole process group.
        words = ["timeout", "--kill-after=2", 60, TWO_NODES, "env", "-u", "FI_TCP_IFACE"]
        words += [tern.tern_run, *(["--transports", transports] if transports else [])]
        if ranks_each:
            words += ["--host", f"node-a:{ranks_each},node-b:{ranks_each}", "-np", 2 * ranks_each]
        env = settings | (env or {})
        return tern.run([*words, *command], env=env, cwd=tmp_path, timeout=timeout, ok=ok)

    return run
