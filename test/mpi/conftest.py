"""The transports on which the MPI tests run.

A test with the fixture `link` or `network` runs on one provider of libfabric, and one with `ofi`
on all, unless it is marked `thorough`. With TERN_TEST_ALL=1 every test runs on every provider.

The strict provider of test/ofi plays the providers for hardware. Each of those profiles gets the
tests in ON_PROFILES, or with TERN_TEST_ALL=1 all.
"""

import os
import re
import subprocess
from dataclasses import dataclass, field

import pytest

RUN_ALL = os.environ.get("TERN_TEST_ALL") == "1"
MAIN_PROVIDER = "tcp;ofi_rxm"


def native_tcp():
    """libfabric 1.18 merged the provider net into tcp."""
    command = ["pkg-config", "--max-version=1.17.99", "libfabric"]
    return "net" if subprocess.run(command, check=False).returncode == 0 else "tcp"


PROVIDERS = [MAIN_PROVIDER, native_tcp(), "shm", "sockets", "udp;ofi_rxd"]
ON_PROFILES = {
    "test_send_modes[default]",
    "test_truncation[put]",
    "test_datatypes[default]",
    "test_probes_and_wildcards[default]",
    "test_thresholds",
    "test_many_to_many",
    "test_threads",
    "test_programs_that_rely_on_buffering",
    "test_one_sided_by_reads_and_writes",
    "test_ob1[threads]",
    "test_transfer_ends_outside_mpi[auto]",
}


@dataclass(frozen=True)
class Link:
    name: str
    transports: str
    pair: int  # ranks in a job of one sender and one receiver
    packets: str | None  # the counter of the packets that it carries
    has_get: bool
    provider: str | None = None
    env: dict = field(default_factory=dict)
    notifies: bool = True  # whether a write may carry its own completion

    @property
    def is_profile(self):
        return "STRICT_profile" in self.env

    @property
    def is_other_provider(self):
        return self.provider not in (None, MAIN_PROVIDER)

    def options(self, build, env=None, moved=(), still=(), **options):
        """The job fails unless the counters in `moved` count something and those in `still` not."""
        if self.provider and not (build.components / "mca_btl_tern_ofi.so").exists():
            pytest.skip("built without libfabric")
        counters = {"MOVED_COUNTERS": " ".join(moved), "STILL_COUNTERS": " ".join(still)}
        env = self.env | (stand_in(build) if self.is_profile else {}) | counters | (env or {})
        return {"ranks": self.pair, "timeout": 60, "env": env} | options

    def run(self, build, program, *cases, **options):
        options = self.options(build, **options)
        return build.job(program, *cases, transports=self.transports, **options)

    def run_plain(self, build, program, *cases, **options):
        return build.plain_job(program, *cases, **self.options(build, **options))


def ofi_link(provider):
    name = "ofi_" + ("net" if provider == "tcp" else provider.split(";")[0])
    env = {"FI_PROVIDER": provider}
    return Link(name, "self,ofi", 2, "btl_tern_ofi_packets", True, provider, env)


def stand_in(build):
    """Every build takes the plain one, since mpirun inherits it and has no sanitizer's runtime."""
    library = os.path.abspath(os.environ["TERN_BUILD"] + "/test/ofi/.libs/strict.so")
    options = build.environment["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": options}


def profile_link(provider, env=None, notifies=True):
    env = {"STRICT_profile": provider} | (env or {})
    name = "as_" + provider.replace("-", "_")
    return Link(name, "self,ofi", 2, "btl_tern_ofi_packets", True, provider, env, notifies)


# libfabric lists efa-direct ahead of efa, and only to a caller that can do without FI_MULTI_RECV.
EFA_DIRECT = {"STRICT_profile": "efa-direct,efa", "OMPI_MCA_btl_tern_ofi_multi_receive": "false"}
OFI_LINKS = [
    *map(ofi_link, PROVIDERS),
    *map(profile_link, ["efa", "opx", "psm2", "psm3"]),
    profile_link("efa-direct", EFA_DIRECT),
    profile_link("cxi", notifies=False),
]
TCP = Link("tcp", "self,tcp", 2, "btl_tern_tcp_packets", has_get=True)
LINKS = [
    Link("self", "self", 1, "btl_tern_self_packets", has_get=True),
    Link("shm", "self,shm", 2, "btl_tern_shm_packets", has_get=True),
    TCP,
    Link("ompi_tcp", "self,ompi_tcp", 2, None, has_get=False),
    *OFI_LINKS,
]


@pytest.fixture(params=LINKS, ids=lambda link: link.name)
def link(request):
    return request.param


@pytest.fixture(params=[link for link in LINKS if link.pair > 1], ids=lambda link: link.name)
def network(request):
    """A link that joins different ranks."""
    return request.param


@pytest.fixture(params=OFI_LINKS, ids=lambda link: link.name)
def ofi(request):
    return request.param


@pytest.fixture(params=[TCP, ofi_link(MAIN_PROVIDER)], ids=lambda link: link.name)
def over_sockets(request):
    return request.param


@pytest.fixture(params=[TCP], ids=lambda link: link.name)
def tcp(request):
    return request.param


@pytest.fixture
def ofi_shm():
    return ofi_link("shm")


@pytest.fixture
def ofi_sockets():
    return ofi_link("sockets")


def is_wanted(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    links = [value for value in parameters.values() if isinstance(value, Link) and value.provider]
    if not links:
        return True
    is_main = not links[0].is_other_provider
    if item.get_closest_marker("huge") and not is_main:
        return False
    if RUN_ALL:
        return True
    if item.get_closest_marker("exhaustive"):
        return False
    if links[0].is_profile:
        return re.sub(rf"\[{links[0].name}\]|{links[0].name}-", "", item.name) in ON_PROFILES
    return is_main or ("ofi" in parameters and not item.get_closest_marker("thorough"))


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
