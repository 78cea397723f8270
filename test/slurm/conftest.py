"""A real Slurm of one node, which the tests of a module share."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

# sbatch --wait would look only after 2, 10 and 42 seconds.
SUBMIT = """
job=$(sbatch --parsable --ntasks 2 --output output "$@" script) || exit
while [ -n "$(squeue --noheader --jobs "$job")" ]; do sleep 0.1; done
cat output
scontrol show job "$job" | grep -q 'JobState=COMPLETED'
"""


@pytest.fixture(scope="module")
def cluster(full_installation, tmp_path_factory):
    """The id of a process in its namespaces. They end when its input does, even if pytest dies."""
    if os.geteuid():
        pytest.skip("needs root, for Slurm's daemons")
    command = [Path(__file__).parent / "cluster", "sh", "-c", "echo ready; exec cat"]
    folder = tmp_path_factory.mktemp("slurm")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        assert process.stdout.readline() == "ready\n", f"see the logs in {folder}"
        yield int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


@dataclass
class Slurm:
    """Commands run in `folder`. The MPI program ./app there notes each rank's environment."""

    tern: object
    cluster: int
    folder: Path

    def run(self, script, words=(), **options):
        """In the script, "$@" is `words`, and tern's commands are on the path."""
        enter = ["nsenter", "--target", self.cluster, "--net", "--uts", "--ipc", "--mount", "--pid"]
        path = f"PATH={self.tern.tern_info.parent}:{os.environ['PATH']}"
        shell = ["env", "--chdir", self.folder, path, "sh", "-ec", script, "sh", *words]
        return self.tern.run([*enter, *shell], timeout=150, **options)

    def submit(self, script, *words, **options):
        """Gives the script to sbatch, and returns the job's output."""
        (self.folder / "script").write_text(script)
        return self.run(SUBMIT, words=words, **options)

    def environments(self):
        texts = [(self.folder / f"environment.{rank}").read_text() for rank in (0, 1)]
        return [dict(re.findall(r"([^\0=]+)=([^\0]*)", text)) for text in texts]


@pytest.fixture
def slurm(tern, cluster, tmp_path):
    cases = "open_tallies mixed_sizes print_tallies"
    (tmp_path / "app").write_text(
        f"#!/bin/sh\nenv -0 >environment.$PMIX_RANK\nexec {tern.program('fault_traffic')} {cases}\n"
    )
    (tmp_path / "app").chmod(0o755)
    return Slurm(tern, cluster, tmp_path)
