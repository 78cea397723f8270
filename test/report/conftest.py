"""What the tests of the reports share."""

import json
import re
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

HERE = Path(__file__).parent


class Job:
    def __init__(self, log):
        self.log = log

    def awaited(self, pattern, count=1):
        """All that has been printed, once it has so many matches."""
        deadline = time.monotonic() + 120
        while len(re.findall(pattern, output := self.log.read_text())) < count:
            assert time.monotonic() < deadline, f"waited in vain for {pattern}:\n{output}"
            time.sleep(0.05)
        return output

    def report(self, pattern="no progress"):
        """A rank that began to wait much later than the others follows with a report of its own."""
        self.awaited(pattern)
        time.sleep(0.3)  # for the rest of it, and for any second one
        return self.log.read_text()

    def process_of(self, rank):
        pattern = rf"process {rank} (\d+)"
        return re.search(pattern, self.awaited(pattern))[1]


@pytest.fixture
def hang(tern, tmp_path):
    @contextmanager
    def start(case, *options, ranks=2, transports="self,shm", build=tern, env=None):
        command = [build.tern_run, *(["--transports", transports] if transports else []), *options]
        command += ["-np", ranks, build.program("hangs"), case]
        redirected = ["sh", "-c", 'exec "$@" >log 2>&1', "sh", *command]
        (tmp_path / "log").touch()
        with build.start(redirected, env, cwd=tmp_path) as process:
            job = Job(tmp_path / "log")
            job.process = process
            try:
                yield job
            finally:
                process.terminate()

    return start


class Reported(dict):
    """The JSON of a run, beside what it has printed and the other two forms."""

    def __init__(self, folder, output):
        super().__init__(json.loads((folder / "run.json").read_text()))
        self.output, self.page = output, folder / "run.html"
        self.screen = (folder / "run.txt").read_text(errors="replace")
        lines = self.screen.splitlines()
        assert len(lines) <= 24 and max(map(len, lines)) <= 80, self.screen


@pytest.fixture
def reported(tern, tmp_path):
    def run(*program, ranks=2, options=(), build=tern, hangs=False, env=None, wrapper=()):
        """With `hangs`, --stall-abort has to end the job."""
        command = [build.tern_run, *options, *(["--stall", "2", "--stall-abort"] * hangs)]
        command += [
            word for form in ("html", "json", "txt") for word in ("--report", f"run.{form}")
        ]
        name, *arguments = program
        command += ["-np", ranks, *wrapper, build.program(name), *arguments]
        with_status = ["sh", "-c", '"$@"; echo "status $?"', "sh", *command]
        output = build.run(["timeout", "100", *with_status], env, cwd=tmp_path)
        assert output.endswith(f"status {117 * hangs}\n"), output
        return Reported(tmp_path, output)

    return run


@pytest.fixture(scope="session")
def line_of(tern):
    """Returns "FILE:LINE" for the line of a source that ends in this name."""
    if not (tern.components / "tern-frames").exists():
        pytest.skip("built without libdw")

    def find(source, name):
        lines = (HERE / source).read_text().splitlines()
        (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(f"// {name}")]
        return f"{source}:{number}"

    return find


@pytest.fixture(scope="session")
def compiled(tern, full_installation, line_of, tmp_path_factory):
    def compile_with(compiler, source, *options):
        folder = tmp_path_factory.mktemp("compiled")
        wrapper = Path(tern.mpirun).with_name(compiler)
        tern.run([wrapper, *options, HERE / source, "-o", "app"], cwd=folder)
        return folder / "app"

    return compile_with
