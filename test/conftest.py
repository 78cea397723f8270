"""What all tests share. scripts/check builds, and names the builds in the environment.

TERN_BUILD is a build directory in which `make install test-programs` has run with the prefix
TERN_BUILD/prefix. TERN_SANITIZED_BUILD is the same under ASan and UBSan, and
TERN_RACE_CHECKED_BUILD has the programs with threads under TSan.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "FI_TCP_IFACE": "lo",
    "FI_NET_IFACE": "lo",
    "FI_SOCKETS_IFACE": "lo",
    "FI_UDP_IFACE": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    # mpirun would wait a second between the signals with which it ends a failed job.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    # The last two for the mpirun of Open MPI 5.0. It does not start if it is confined to loopback
    # while there is another interface, but a job on one node sends nothing through that.
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_odls_base_sigkill_timeout": "0",
    # Open MPI and PMIx never free much of what they allocate.
    "ASAN_OPTIONS": "detect_leaks=0",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
}

# The mpirun of Open MPI 6.0 prints a warning for each of the former names.
RENAMED_IN_6 = {
    "OMPI_MCA_oob_tcp_if_include": "PRTE_MCA_prte_if_include",
    "PRTE_MCA_rmaps_default_mapping_policy": "PRTE_MCA_mapby",
    "PRTE_MCA_hwloc_default_binding_policy": "PRTE_MCA_bindto",
}

# Two mpiruns that make and remove the same directory for their sessions can fail to start, so each
# of pytest's processes has its own.
SESSIONS = tempfile.TemporaryDirectory(prefix="tern-", ignore_cleanup_errors=True)


def stuck_launchers(pid):
    """Each mpirun, at or below this process, that has no living child."""
    process = Path(f"/proc/{pid}")
    try:
        children = (process / f"task/{pid}/children").read_text().split()
        states = [Path(f"/proc/{child}/stat").read_text().rpartition(") ")[2] for child in children]
        if re.search("mpirun|prterun", (process / "comm").read_text()):
            return [int(pid)] if all(state[0] == "Z" for state in states) else []
    except OSError:
        return []
    return [found for child in children for found in stuck_launchers(child)]


def output_of(process, timeout, may_be_stuck):
    """If a rank ends during MPI_Init, mpirun now and then deadlocks in PMIx."""
    if may_be_stuck and timeout > 20:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=20)[0]
        timeout -= 20
        for launcher in stuck_launchers(process.pid):
            warnings.warn(f"mpirun was stuck after its ranks: {process.args}", stacklevel=1)
            os.kill(launcher, signal.SIGKILL)
    return process.communicate(timeout=timeout)[0]


@dataclass(frozen=True)
class Build:
    folder: Path
    environment = ENVIRONMENT

    @staticmethod
    def mca_words(mca):
        return [word for name, value in (mca or {}).items() for word in ("--mca", name, value)]

    @staticmethod
    def by_rank(environments):
        """Words before a program that give each rank its own variables. Not several programs with
        colons between them, on which Debian 13's mpirun crashes."""
        script = "case $PMIX_RANK in "
        for rank, variables in enumerate(environments):
            words = [f"{name}={value}" for name, value in variables.items()]
            script += f'{rank}) exec env {shlex.join(words)} "$@";; '
        return ["sh", "-c", script + "esac", "sh"]

    def configured(self, name):
        """What configure has found, such as MPI_VERSION."""
        return re.search(rf"^{name} = ?(.*)$", (self.folder / "Makefile").read_text(), re.M)[1]

    @property
    def is_open_mpi_6(self):
        return self.configured("MPI_VERSION").startswith("6.")

    @property
    def mpirun(self):
        return self.configured("MPIRUN")

    @property
    def ompi_info(self):
        return self.configured("OMPI_INFO")

    @property
    def tern_run(self):
        return self.folder / "prefix/bin/tern-run"

    @property
    def tern_info(self):
        return self.folder / "prefix/bin/tern-info"

    @property
    def components(self):
        return self.folder / "prefix/lib/tern"

    def program(self, name):
        return self.folder / "test/bin" / name

    def start(self, command, env=None, **options):
        """Standard error is joined to standard output."""
        variables = os.environ | ENVIRONMENT | {"TMPDIR": SESSIONS.name} | (env or {})
        renamed = RENAMED_IN_6 if self.is_open_mpi_6 else {}
        return subprocess.Popen(
            [str(word) for word in command],
            env={renamed.get(name, name): value for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            **options,
        )

    def run(self, command, env=None, timeout=120, ok=True, **options):
        """Returns the output. With ok=False the command must fail, and not by timing out."""
        with self.start(command, env, **options) as process:
            try:
                output = output_of(process, timeout, may_be_stuck=not ok)
            except subprocess.TimeoutExpired:
                process.terminate()  # mpirun takes its ranks with it
                try:
                    output, _ = process.communicate(timeout=10)
                except subprocess.TimeoutExpired:
                    process.kill()
                    output = ""
                pytest.fail(f"no end after {timeout} s: {process.args}\n{output}")
        assert (process.returncode == 0) == ok, f"{process.returncode}: {process.args}\n{output}"
        return output

    def job(self, program, *arguments, ranks=2, transports="self,shm", mca=None, **options):
        """Runs a program of test/bin under tern-run, with its default transports for None."""
        command = [self.tern_run, *(["--transports", transports] if transports else [])]
        command += [*self.mca_words(mca), "-np", ranks, self.program(program), *arguments]
        return self.run(command, **options)

    def plain_job(self, program, *arguments, mca, ranks=2, folders=(), env=None, **options):
        """The same under plain mpirun, with tern's components and `folders` on the path."""
        path = ":".join(map(str, [self.components, *folders, "SYSTEM_DEFAULT"]))
        command = [self.mpirun, *self.mca_words(mca), "-np", ranks, self.program(program)]
        env = {"OMPI_MCA_opal_mca_base_component_path": path} | (env or {})
        return self.run([*command, *arguments], env=env, **options)


@dataclass
class Outcome:
    """`outcome["retries"]` is that counter's sum over the ranks."""

    output: str

    def __getitem__(self, name):
        found = re.search(rf"^tally (?:pml_tern_|btl_tern_shm_)?{name} (\d+)$", self.output, re.M)
        assert found, f"no tally of {name}:\n{self.output}"
        return int(found[1])


class Released(dict):
    """The names in packaging/released-names.txt, by kind."""

    def missing(self, kind, names):
        return sorted(set(self[kind]) - set(names))

    def keys_of(self, value, prefix=""):
        """The paths of all keys in a JSON value, with dots."""
        if isinstance(value, list):
            return [key for item in value for key in self.keys_of(item, prefix)]
        members = value.items() if isinstance(value, dict) else []
        inner = [key for name, item in members for key in self.keys_of(item, f"{prefix}{name}.")]
        return [prefix + name for name, _ in members] + inner


@pytest.fixture(scope="session")
def released():
    names = Released()
    lines = (Path(__file__).parent / "packaging/released-names.txt").read_text().splitlines()
    for kind, name in (line.split() for line in lines if not line.startswith("#")):
        names.setdefault(kind, []).append(name)
    return names


def build_named_by(variable):
    if variable not in os.environ:
        pytest.exit(f"{variable} is not set: run the tests with scripts/check", returncode=2)
    if not os.environ[variable]:
        pytest.skip("needs a sanitizer's build, which --plain leaves out")
    return Build(Path(os.environ[variable]).resolve())


@pytest.fixture(scope="session")
def full_installation():
    if os.environ.get("TERN_SANITIZED_BUILD") == "":
        pytest.skip("needs a VM, Spin, valgrind, Slurm or Lmod, which --plain does not install")


@pytest.fixture(scope="session")
def tern():
    return build_named_by("TERN_BUILD")


@pytest.fixture(scope="session")
def sanitized():
    return build_named_by("TERN_SANITIZED_BUILD")


@pytest.fixture(scope="session")
def race_checked():
    return build_named_by("TERN_RACE_CHECKED_BUILD")


@pytest.fixture(scope="session")
def run():
    """Runs cases of a program fault_NAME, and reads the tallies that it prints."""

    def run_cases(build, program, *cases, chaos=None, mca=None, timeout=60, **options):
        """On shm, or on the chaos BTL if `chaos` holds its parameters."""
        settings = {"pml": "tern", "btl": "tern_self,tern_shm", "orte_base_help_aggregate": 0}
        if chaos is not None:
            settings["btl"] += ",chaos"
            settings["pml_tern_progress_thread"] = "off"  # chaos calls shm without the lock
            settings |= {f"btl_chaos_{name}": value for name, value in chaos.items()}
            options["folders"] = [build.folder / "test/support/.libs"]
        words = [f"fault_{program}", "open_tallies", *cases, "print_tallies"]
        settings |= mca or {}
        return Outcome(build.plain_job(*words, mca=settings, timeout=timeout, **options))

    return run_cases


@pytest.fixture(scope="session")
def cma_allowed(run, tern):
    if run(tern, "cma", "probe_system")["refused_calls"]:
        pytest.skip("this system refuses cross-memory attach, or lacks it as qemu-user does")


@pytest.fixture(params=["tern", "sanitized"])
def each_build(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def patched(tern, tmp_path):
    """Makes a copy of the installation in whose components some bytes are others."""

    def copy_with(old, new):
        other = Build(tmp_path / "patched")
        shutil.copytree(tern.folder / "prefix", other.folder / "prefix")
        for name in "test", "Makefile":
            (other.folder / name).symlink_to(tern.folder / name)
        for path in other.components.glob("mca_*.so"):
            assert old in path.read_bytes(), path
            path.write_bytes(path.read_bytes().replace(old, new))
        return other

    return copy_with


@pytest.fixture
def for_other_release(tern, patched):
    """Its components take themselves to be built for Open MPI 9."""
    return patched(f"Open MPI v{tern.configured('MPI_VERSION')[0]}".encode(), b"Open MPI v9")


@pytest.fixture(scope="session")
def refusals():
    """Runs a fuzz target, and counts the inputs that it has refused."""

    def count_refusals(build, target, seeds, *inputs):
        program = build.program(f"fuzz_{target}")
        if not program.exists():
            pytest.skip("built without verbs")
        on_ob1 = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
        output = build.run([program, seeds, *(data.hex() for data in inputs)], env=on_ob1)
        return int(re.search(r"^(\d+) refused$", output, re.M)[1])

    return count_refusals


def source_has(file, function, text):
    source = (Path(__file__).parents[1] / file).read_text()
    code = re.sub(r"/\*.*?\*/", "", source, flags=re.S)
    return text in re.search(rf"^\w[^\n]* {function}\(.*?^}}", code, re.M | re.S)[0]


@pytest.fixture
def spin(full_installation, tmp_path):
    """Checks a model, which follows the source: a switch is on while its function has its text."""

    def check(model, sources, **changes):
        switches = {name: source_has(*place) for name, place in sources.items()} | changes
        defines = [f"-D{name}={int(value)}" for name, value in switches.items()]
        options = {"check": True, "capture_output": True, "text": True, "timeout": 120}
        subprocess.run(["spin", *defines, "-a", model.resolve()], cwd=tmp_path, **options)
        subprocess.run(["gcc", "-w", "-DSAFETY", "pan.c", "-o", "pan"], cwd=tmp_path, **options)
        return subprocess.run(["./pan", "-w22"], cwd=tmp_path, **options).stdout

    return check


@pytest.fixture
def several_programs(tern, tmp_path_factory):
    command = [tern.mpirun, "-np", 1, "true", ":", "-np", 1, "true"]
    # What a crash leaves in /tmp would stop the next mpirun that gets the same process id.
    with tern.start(command, {"TMPDIR": str(tmp_path_factory.mktemp("crash"))}) as process:
        process.communicate(timeout=60)
    if process.returncode == -signal.SIGSEGV:
        pytest.skip("this mpirun crashes on two programs in one command line, also without tern")


class UnitProgram(pytest.File):
    """A file unit_NAME.c is a cmocka program. TERN_TEST_SEED picks other random numbers."""

    def collect(self):
        for name in "tern", "sanitized":

            def test(request, name=name):
                build = request.getfixturevalue(name)
                assert "[  PASSED  ]" in build.run([build.program(self.path.stem)])

            yield pytest.Function.from_parent(self, name=name, callobj=test)


def pytest_collect_file(file_path, parent):
    is_unit = file_path.match("unit_*.c")
    return UnitProgram.from_parent(parent, path=file_path) if is_unit else None


def pytest_unconfigure(config):
    """Ends the output with the build, and with the totals that scripts/check promises."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    stats = reporter.stats if reporter else {}

    def count(*outcomes):
        return sum(len(stats.get(outcome, ())) for outcome in outcomes)

    if os.environ.get("TERN_BUILD"):
        build = Build(Path(os.environ["TERN_BUILD"]))
        paths = sorted(build.components.glob("mca_btl_tern_*.so"))
        transports = ", ".join(path.stem.removeprefix("mca_btl_tern_") for path in paths)
        print(f"Open MPI {build.configured('MPI_VERSION')}, with {transports}")
    passed, failed = count("passed", "xpassed"), count("failed", "error")
    print(f"{passed} passed, {failed} failed, {count('skipped', 'xfailed')} skipped")


@pytest.fixture
def without_progress_thread(monkeypatch):
    """For tests that need a rank to do nothing while it is outside MPI."""
    monkeypatch.setenv("OMPI_MCA_pml_tern_progress_thread", "off")
