"""A tern that was built for another Open MPI, and two releases of tern in one job.

A copy of tern with other numbers in it stands for the other build.
scripts/check-hosts has real ones.
"""

import re
import struct
import sys

import pytest

REFUSAL = "tern was built for another Open MPI than the one that runs this program"
PROGRAM = "monitored"

# As mpi4py may, it keeps the library out of the global scope.
PYTHON = """
import ctypes, sys
mpi = ctypes.CDLL(sys.argv[1], ctypes.RTLD_LOCAL)
def enlarge(name):
    class_ = (ctypes.c_size_t * 8).in_dll(mpi, name + "_class")
    class_[7] += 8
def flip(name):
    flag = ctypes.c_bool.in_dll(mpi, name)
    flag.value = not flag.value
exec(sys.argv[2])
mpi.MPI_Init(None, None)
mpi.MPI_Finalize()
"""


def with_env(build, *command, **options):
    script = 'eval "$("$0" --env)" && exec "$@"'
    return build.run(["sh", "-c", script, build.tern_info, *command], timeout=60, **options)


def in_python(build, change, **options):
    library = re.search(r"-L(\S+)", build.configured("MPI_LIBS"))[1] + "/libmpi.so"
    return with_env(build, sys.executable, "-c", PYTHON, library, change, **options)


@pytest.mark.parametrize("launcher", ["tern-run", "mpirun", "none", "python"])
def test_other_release(for_other_release, launcher):
    other = for_other_release
    program = other.program(PROGRAM)
    if launcher == "tern-run":
        wrapper = ["sh", "-c", '"$0"', program]
        output = other.run([other.tern_run, "-np", 2, *wrapper], ok=False)
    elif launcher == "python":
        output = in_python(other, "", ok=False)
    else:
        mpirun = [other.mpirun, "-np", 2] if launcher == "mpirun" else []
        output = with_env(other, *mpirun, program, ok=False)
    version = other.configured("MPI_VERSION")
    assert REFUSAL in output
    assert f"Built for:  Open MPI v9{version[1:]}, package: " in output
    assert re.search(rf"Running on: Open MPI v{version}, package: .*, from /\S+/libmpi", output)
    assert "./configure --with-mpi=DIR" in output


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("enlarge('opal_object_t')", "only one of them has --enable-debug"),
        ("flip('opal_built_with_cuda_support')", "only one of them has --with-cuda"),
        ("enlarge('ompi_communicator_t')", r"ompi_communicator_t has \d+ bytes in the first"),
        ("enlarge('opal_convertor_t')", r"opal_convertor_t has \d+ bytes in the first"),
    ],
    ids=["debug", "cuda", "communicator", "convertor"],
)
def test_other_build_of_the_same_release(tern, change, difference):
    output = in_python(tern, change, ok=False)
    assert REFUSAL in output and re.search(f"Difference: {difference}", output), output


def test_more_endpoints_in_a_process_are_no_mismatch(tern):
    assert in_python(tern, "enlarge('ompi_proc_t')") == ""


@pytest.mark.parametrize("component", ["pml_tern", "btl_tern_self", "btl_tern_shm", "hook_tern"])
def test_each_component_checks(tern, for_other_release, component):
    """In another series of Open MPI, only the hook can be loaded."""
    for path in for_other_release.components.glob("mca_*.so"):
        if path.name != f"mca_{component}.so":
            path.unlink()
    assert REFUSAL in for_other_release.plain_job(PROGRAM, mca={}, ok=False, timeout=60)


def test_hook_needs_nothing_of_the_host(tern):
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
    output = tern.run([sys.executable, "-c", script, tern.components / "mca_hook_tern.so"])
    assert "mca_hook_tern.so" in output and "libopen-pal" not in output


def test_build_ends_with_the_same_check(tern, tmp_path):
    check = tern.folder / "check-build"
    assert "./check-build .libs/" in tern.run(["make", "-C", tern.folder, "--dry-run"])
    other = tmp_path / "check-build"
    other.write_bytes(check.read_bytes().replace(b"Open MPI v", b"Open MPI w"))
    other.chmod(0o755)
    assert REFUSAL in tern.run([other], ok=False)
    assert "tern does not load into this Open MPI" in tern.run([check, __file__], ok=False)


@pytest.mark.parametrize("transports", ["self,shm", "self,tcp", "self,ompi_tcp"])
def test_two_releases_of_tern(tern, patched, transports):
    ours = [int(number) for number in tern.configured("PACKAGE_VERSION").split(".")]
    theirs = [ours[0] + 1, 7, 2]
    # In a component's structure, the numbers follow the zeros that fill up its name.
    other = patched(*(bytes(48) + struct.pack("3i", *numbers) for numbers in (ours, theirs)))
    variable = "OMPI_MCA_opal_mca_base_component_path"
    each = [{variable: f"SYSTEM_DEFAULT:{build.components}"} for build in (tern, other)]
    command = [tern.tern_run, "--transports", transports, "-np", 2, *tern.by_rank(each)]
    output = tern.run([*command, tern.program(PROGRAM)], ok=False, timeout=60)
    for rank, numbers in enumerate([ours, theirs]):
        release = ".".join(map(str, numbers))
        assert re.search(rf"Rank {rank} on \S+ has tern {release} \(wire version", output), output
