"""The machines on which the verbs tests run: two virtual ones, with Soft-RoCE and Soft-iWARP.

By default only the tests marked `short` run, each on the drivers that its mark names.
TERN_TEST_ALL=1 runs all. TERN_TEST_PORT=DEVICE:PORT runs those that need no virtual machine on that
port of this machine.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[1]
RUN_ALL = os.environ.get("TERN_TEST_ALL") == "1"
REAL_PORT = os.environ.get("TERN_TEST_PORT")
DRIVERS = ["real"] if REAL_PORT else ["rxe", "siw"]
DEVICES = {"rxe": 4, "siw": 1}  # a port of siw stays active without a link
PATIENCE = 10  # times the limit of a test on this machine's own processor


class Machine:
    """One link to the tests of test/mpi, which also runs scripts."""

    transports, pair, packets, has_get, provider = (
        "self,verbs",
        2,
        "btl_tern_verbs_packets",
        True,
        None,
    )
    settings = {}

    def shell(self, script):
        status, output = self.execute("set -e\n" + script)
        assert status == 0, f"{status}: {script}\n{output}"
        return output

    def launch(self, build, command, env=None, timeout=60, ok=True, cwd=None, around="{}"):
        """The command stands for the braces in the script `around`. The device's own counter must
        show that a job that succeeds has used it."""
        variables = build.environment | self.settings | (env or {})
        words = ["timeout", "-k", 5, timeout * PATIENCE, "env", "-C", self.folder_for(cwd)]
        words += [f"{name}={value}" for name, value in variables.items()]
        job = shlex.join(map(str, [*words, *command]))
        carried = f"echo carried $({self.counter})"
        status, output = self.execute(
            f"{carried}\njob() {{ {job}; status=$?; }}\n{around.replace('{}', 'job')}\n"
            f"{carried}\nexit $status"
        )
        if status == 128 + signal.SIGSEGV:  # early in a process, only the kernel says where
            output += self.execute("dmesg | tail")[1]
        assert status not in (124, 137), f"no end in time: {job}\n{output}"
        assert (status == 0) == ok, f"{status}: {job}\n{output}"
        before, after = map(int, re.findall(r"^carried (\d+)$", output, re.M))
        assert after > before or not ok, f"the device has carried nothing: {job}\n{output}"
        return output

    def run(self, build, program, *cases, ranks=2, mca=None, each=None, wrapper=(), **options):
        """`each` holds parameters of tern_verbs for every rank by itself."""
        counters = {"MOVED_COUNTERS": " ".join([self.packets, *options.pop("moved", ())])}
        counters["STILL_COUNTERS"] = " ".join(options.pop("still", ()))
        options["env"] = counters | options.get("env", {})
        command = [build.tern_run, "--transports", options.pop("transports", self.transports)]
        command += [*build.mca_words(mca), *options.pop("placement", ())]
        rank = [*wrapper, build.program(program), *cases]
        if each:
            own = [{f"OMPI_MCA_btl_tern_verbs_{name}": one[name] for name in one} for one in each]
            ranks, rank = len(each), [*build.by_rank(own), *rank]
        return self.launch(build, [*command, "-np", ranks, *rank], **options)

    def run_on_nodes(self, build, program, *cases, mca, each, **options):
        """Every rank has a node of its own, without which a window uses the processor's atomics."""
        if self.name == "real":
            pytest.skip("needs the privilege to make namespaces")
        hosts = ",".join(f"node{i}" for i in range(len(each)))
        mca = mca | dict.fromkeys(["plm_rsh_agent", "plm_ssh_agent"], HERE / "as-host")
        mca |= {"if_base_do_not_resolve": 1, "hwloc_base_binding_policy": "none"}
        placement = ["--host", hosts, "--map-by", "node"]
        return self.run(build, program, *cases, mca=mca, each=each, placement=placement, **options)

    def run_plain(self, build, program, *cases, mca, moved=(), ranks=2):
        env = {"OMPI_MCA_opal_mca_base_component_path": f"{build.components}:SYSTEM_DEFAULT"}
        env["MOVED_COUNTERS"] = " ".join([self.packets, *moved])
        command = [build.mpirun, *build.mca_words(mca), "-np", ranks, build.program(program)]
        return self.launch(build, [*command, *cases], env=env)


class RealMachine(Machine):
    name = "real"

    def __init__(self, port):
        device, _, number = port.partition(":")
        folder = Path("/sys/class/infiniband", device, "ports", number or "1")
        names = ["counters/port_xmit_packets", "hw_counters/sent_pkts", "hw_counters/ip4OutPkts"]
        files = [folder / name for name in names if (folder / name).exists()]
        if not files:
            pytest.exit(f"{folder} has no counter of packets: check TERN_TEST_PORT", returncode=2)
        self.counter = f"cat {shlex.quote(str(files[0]))}"
        self.settings = {"OMPI_MCA_btl_tern_verbs_if_include": port}

    def folder_for(self, cwd):
        return cwd or "."

    def execute(self, script):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        done = subprocess.run(["bash", "-c", script], stderr=subprocess.STDOUT, **options)
        return done.returncode, done.stdout


class VirtualMachine(Machine):
    """Only its first device is up, unless a test asks for more."""

    # siw has no counters, but nothing else uses these addresses.
    COUNTERS = {
        "rxe": "awk '{ sum += $1 } END { print sum }' "
        "/sys/class/infiniband/*/ports/1/hw_counters/sent_pkts",
        "siw": r"nft list chain ip tally out | sed -n 's/.*packets \([0-9]*\).*/\1/p'",
    }

    def __init__(self, driver, build):
        self.name, self.counter, self.scripts = driver, self.COUNTERS[driver], 0
        self.spool = build.folder / f"vm-{driver}-{os.getpid()}"
        self.spool.mkdir()
        command = [
            HERE / "rdma-vm",
            "--driver",
            driver,
            "--devices",
            DEVICES[driver],
            "--timeout",
            86400,
        ]
        with (self.spool / "log").open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in [*command, "--", HERE / "serve", self.spool]],
                cwd=TOP,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def prepare(self):
        self.shell("\n".join(f"ip link set port{i} down" for i in range(1, DEVICES[self.name])))
        if self.name == "siw":
            self.shell(
                "nft 'add table ip tally; add chain ip tally out { type filter hook output "
                "priority 0; }; add rule ip tally out ip daddr 192.0.2.0/24 counter'"
            )

    def folder_for(self, cwd):
        return "/tmp"

    def execute(self, script):
        name, self.scripts = self.spool / str(self.scripts), self.scripts + 1
        name.with_suffix(".new").write_text(script)
        name.with_suffix(".new").rename(name.with_suffix(".sh"))
        deadline = time.monotonic() + 3600
        while not name.with_suffix(".status").exists():
            alive = self.process.poll() is None and time.monotonic() < deadline
            assert alive, "the virtual machine has stopped:\n" + (self.spool / "log").read_text()
            time.sleep(0.05)
        output = name.with_suffix(".out").read_text(errors="replace")
        return int(name.with_suffix(".status").read_text()), output

    @contextmanager
    def changed(self, change, undo):
        try:
            self.shell(change)
            yield
        finally:
            self.shell(undo)

    def devices(self, count):
        """Traffic within one rxe device passes no interface, and so no capture or delay."""
        ports = range(1, count)
        active = "until [ $(cat /sys/class/infiniband/*/ports/1/state | grep -c ACTIVE) = {} ]; "
        active += "do sleep 0.1; done"
        up, down = (
            "".join(f"ip link set port{i} {way}; " for i in ports) for way in ("up", "down")
        )
        return self.changed(up + active.format(count), down + active.format(1))

    def stop(self):
        (self.spool / "stop").touch()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.terminate()
            self.process.wait()
        shutil.rmtree(self.spool)


@pytest.fixture(scope="session")
def machines(tern, request):
    """One at a time, since even an idle one takes its share of the processors."""
    if not REAL_PORT:
        request.getfixturevalue("full_installation")
    running = {}

    def stop():
        while running:
            running.popitem()[1].stop()

    def machine(driver):
        if not (tern.components / "mca_btl_tern_verbs.so").exists():
            pytest.skip("built without verbs")
        if REAL_PORT:
            return RealMachine(REAL_PORT)
        release = Path("/etc/debian_version")
        can_fetch = release.exists() and release.read_text()[:3] == "12."
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "rdma-vm")
        if os.uname().machine != "x86_64" or not (can_fetch or any(cache.glob(f"{driver}-*"))):
            pytest.skip("the virtual machine needs x86-64, and Debian 12 to fetch its kernel")
        if driver not in running:
            stop()
            running[driver] = VirtualMachine(driver, tern)
            running[driver].prepare()
        return running[driver]

    yield machine
    stop()


@pytest.fixture(params=DRIVERS)
def link(request, machines):
    return machines(request.param)


@pytest.fixture
def network(link):
    return link


@pytest.fixture
def rxe(machines):
    if REAL_PORT:
        pytest.skip("changes the network of the virtual machine")
    return machines("rxe")


def pytest_configure(config):
    config.addinivalue_line("markers", "short(*drivers): runs by default, on these or on all")


def driver_of(item):
    """None for a test that needs no machine."""
    if not item.path.is_relative_to(HERE):
        return None
    if "rxe" in item.fixturenames:
        return "rxe"
    return item.callspec.params["link"] if "link" in item.fixturenames else None


def is_wanted(item):
    driver, mark = driver_of(item), item.get_closest_marker("short")
    if not driver or RUN_ALL or REAL_PORT:
        return True
    return mark is not None and (not mark.args or driver in mark.args)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = sorted(filter(is_wanted, items), key=lambda item: driver_of(item) or "z")
    for item in filter(driver_of, items):
        item.add_marker(pytest.mark.xdist_group("machines"))
