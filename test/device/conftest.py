"""Jobs on a node with a device.

The driver is the stand-in of driver.c, or with TERN_TEST_CUDA=1 the machine's own. An Open MPI that
was built with CUDA uses its own support for it. Any other 5.0 or 6.0 gets the tests' component.
"""

import os
import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import pytest

IS_REAL = os.environ.get("TERN_TEST_CUDA") == "1"
PACKETS = {name: f"btl_tern_{name}_packets" for name in ("self", "shm", "tcp", "ofi")}


@dataclass
class Node:
    build: object
    folder: Path
    has_cuda: bool
    is_open_mpi_4: bool

    def link(self, name):
        path = self.folder / name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.symlink_to(self.build.folder / "test/device/.libs/driver.so")
        return path.parent

    def installed_with(self, accelerator):
        """A folder with Open MPI's own components, in which the tests' is the only accelerator."""
        folder = self.link(f"{accelerator}/mca_accelerator_{accelerator}.so")
        facts = (self.build.folder / "ompi_info.txt").read_text()
        for path in Path(re.search("^path:pkglibdir:(.*)$", facts, re.M)[1]).glob("*.so"):
            is_accelerator = re.search("accelerator_(?!null)|smcuda|gpusm", path.name)
            if not is_accelerator and not (folder / path.name).exists():
                (folder / path.name).symlink_to(path)
        return folder

    def environment(self, accelerator="cuda"):
        env = {"FI_PROVIDER": "tcp;ofi_rxm"} | ({"REAL_CUDA": "1"} if IS_REAL else {})
        if not IS_REAL:
            env["LD_LIBRARY_PATH"] = str(self.link("lib/libcuda.so.1"))
        if self.is_open_mpi_4 or accelerator == "ze":
            env["SYNCHRONOUS_COPIES"] = "1"
        if self.has_cuda and accelerator == "cuda":
            return env | {"OMPI_MCA_opal_cuda_support": "1"}
        if IS_REAL or self.is_open_mpi_4:
            pytest.skip(
                "needs the tests' accelerator component, on 5.0 or 6.0 and with no real GPU"
            )
        return env | {"OPAL_PKGLIBDIR": str(self.installed_with(accelerator))}

    def on_cards(self, program, *cases, profile):
        """Runs over verbs, on the stand-in for libibverbs."""
        cards = runpy.run_path(str(Path(__file__).parents[1] / "cards/conftest.py"))["Cards"]
        options = {"profile": profile, "env": self.environment()}
        options["moved"] = [f"pml_tern_staged_{way}_device_bytes" for way in ("from", "to")]
        cards(self.build).run(self.build, f"device_{program}", *cases, **options)

    def job(self, program, *cases, link="shm", accelerator="cuda", moved=(), env=None, **options):
        """The job fails unless that transport has carried packets, and the counters have moved."""
        if link == "ofi" and not (self.build.components / "mca_btl_tern_ofi.so").exists():
            pytest.skip("built without libfabric")
        counters = [f"pml_tern_{name}" for name in moved] + [PACKETS.get(link, "")]
        env = self.environment(accelerator) | {"MOVED_COUNTERS": " ".join(counters)} | (env or {})
        options = {"ranks": 1 if link == "self" else 2, "timeout": 120} | options
        program = f"device_{program}"
        return self.build.job(program, *cases, transports=f"self,{link}", env=env, **options)


@pytest.fixture(scope="session")
def has_cuda(tern):
    return "built_with_cuda_support:value:true" in (tern.folder / "ompi_info.txt").read_text()


@pytest.fixture(scope="session")
def node(tern, has_cuda, tmp_path_factory):
    is_open_mpi_4 = tern.configured("MPI_VERSION").startswith("4.")
    if is_open_mpi_4 and not has_cuda:
        pytest.skip("this Open MPI 4.1 has no CUDA support: run scripts/check-cuda --stand-in")
    return Node(tern, tmp_path_factory.mktemp("node"), has_cuda, is_open_mpi_4)


@pytest.fixture
def stand_in():
    if IS_REAL:
        pytest.skip("needs the stand-in driver, and not a real GPU")
