"""What configure makes of an Open MPI that is not Debian's. Here it is this machine's, with an
ompi_info that says something else. scripts/check-hosts has real ones."""

import re
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest

CONFIGURE = Path(__file__).resolve().parents[2] / "configure"
NO_HEADERS = "s|^path:pkgincludedir:.*|path:pkgincludedir:/nowhere|"


def script(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def reuse_derived_headers(tern, folder):
    """Returns the options that this Open MPI needs, with which configure finds that work done."""
    derived = tern.folder / "open-mpi-headers"
    if not derived.exists():
        return []
    shutil.copytree(derived, folder / derived.name)
    return [f"--with-mpi-source={(derived / 'inputs').read_text().split()[0]}"]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Most of configure's time goes into the compiler."""
    return tmp_path_factory.mktemp("configure") / "cache"


@pytest.fixture
def configure(tern, tmp_path, cache):
    def run(*options, edit="", **outcome):
        tools = tmp_path / "mpi/bin"
        tools.mkdir(parents=True, exist_ok=True)
        script(tools / "mpicc", f'exec {tern.configured("MPICC")} "$@"')
        script(tools / "mpirun", f'exec {tern.mpirun} "$@"')
        script(tools / "ompi_info", f'{tern.ompi_info} "$@" | sed {shlex.quote(edit)}')
        # No library is installed.
        script(tmp_path / "pkg-config", '[ "$1" = --atleast-pkgconfig-version ]')
        if cache.exists():
            cache.write_text(re.sub(r".*cv_(path|env)_.*\n", "", cache.read_text()))
        command = [CONFIGURE, f"--cache-file={cache}", "--disable-dependency-tracking"]
        command += ["--with-mpi=~/mpi/", *options]
        if edit != NO_HEADERS:
            command += reuse_derived_headers(tern, tmp_path)
        env = {"HOME": str(tmp_path), "PKG_CONFIG": str(tmp_path / "pkg-config")}
        return tern.run(command, env=env, cwd=tmp_path, timeout=300, **outcome)

    return run


def test_no_internal_headers(tern, configure):
    output = configure(edit=NO_HEADERS, ok=False)
    version = tern.configured("MPI_VERSION")
    assert f"/v{version[:3]}/openmpi-{version}.tar.bz2\n" in output
    assert re.search(f"'--with-mpi=~/mpi/'.* --with-mpi-source=openmpi-{version}.tar.bz2", output)


@pytest.mark.parametrize("source", ["openmpi-4.0.7", "openmpi-4.0.7.tar.gz"])
def test_source_of_another_release(tern, configure, tmp_path, source):
    tree = tmp_path / "openmpi-4.0.7"
    (tree / "opal/include").mkdir(parents=True)
    (tree / "opal/include/opal_config.h.in").touch()
    (tree / "configure").touch()
    (tree / "VERSION").write_text("major=4\nminor=0\nrelease=7\ngreek=\n")
    with tarfile.open(f"{tree}.tar.gz", "w:gz") as tarball:
        tarball.add(tree, tree.name)
    output = configure(f"--with-mpi-source={source}", edit=NO_HEADERS, ok=False)
    version = tern.configured("MPI_VERSION")
    assert f"{source} is Open MPI 4.0.7, and the installed one is {version}." in output


def test_host_that_loads_no_components(configure):
    output = configure(edit="s/^option:dlopen:.*/option:dlopen:no/", ok=False)
    assert "cannot load components, because it was built with --disable-dlopen" in output


def test_libraries_behind_a_wrapper_script(tern, configure, tmp_path):
    configure()
    makefile = (tmp_path / "Makefile").read_text()
    for name in "HWLOC_LIBS", "EVENT_LIBS", "PMIX_LIBS":
        assert re.search(f"^{name} =(.*)", makefile, re.M)[1].strip() == tern.configured(name)


def test_missing_library_is_left_out(tern, configure, tmp_path):
    output = configure("--without-verbs")
    assert re.search(r"ofi: +no, libfabric 1.17 or later is missing: install", output)
    assert re.search(r"verbs: +no, as asked", output)
    show = ["make", "--eval", "show: ; @echo $(component_LTLIBRARIES)", "show"]
    built = re.findall(r"mca_btl_tern_(\w+)", tern.run(show, cwd=tmp_path))
    assert sorted(built) == ["self", "shm", "tcp"]


@pytest.mark.parametrize(
    ("library", "packages"),
    [("libfabric", "libfabric-dev"), ("verbs", "libibverbs-dev and librdmacm-dev")],
)
def test_missing_library_is_an_error_if_it_was_asked_for(configure, library, packages):
    output = configure(f"--with-{library}", ok=False)
    assert re.search(f"error: .* is missing: install .*{packages}.*--without-{library}", output)
