"""What configure says, and what `make install` leaves."""

import re
import shutil
from pathlib import Path

CONFIGURE = Path(__file__).resolve().parents[2] / "configure"


def symbols(tern, component, which):
    return [line.split()[-1] for line in tern.run(["nm", "-D", which, component]).splitlines()]


def test_components_export_one_symbol_and_use_none_of_ob1(tern):
    components = list(tern.components.glob("mca_*.so"))
    assert len(components) >= 3
    for component in components:
        assert symbols(tern, component, "--defined-only") == [f"{component.stem}_component"]
        assert not [name for name in symbols(tern, component, "--undefined-only") if "ob1" in name]


def test_components_leave_the_environment_readable(tern):
    """These calls free the list that getenv walks, in the host's threads too."""
    unsafe = {"setenv", "putenv", "unsetenv", "opal_setenv", "opal_unsetenv"}
    for component in tern.components.glob("mca_*.so"):
        used = {name.split("@")[0] for name in symbols(tern, component, "--undefined-only")}
        assert not used & unsafe, component


def test_moved_installation_uses_its_own_files(tern, tmp_path):
    moved = shutil.copytree(tern.folder / "prefix", tmp_path / "new place")
    link = tmp_path / "link"
    link.symlink_to(moved / "bin/tern-run")
    job = ["-np", 2, tern.program("fault_traffic"), "mixed_sizes"]
    tern.run([link, *job])

    component = moved / "lib/tern/mca_pml_tern.so"
    component.write_bytes(component.read_bytes().replace(b"tern cannot use", b"COPY cannot use"))
    output = tern.run([link, "--mca", "pml_tern_protocol", "none", *job], ok=False)
    assert "COPY cannot use" in output

    (moved / "lib/tern/mca_btl_tern_verbs.so").unlink()
    output = tern.run([link, "--transports", "verbs", *job], ok=False)
    assert 'this build of tern has no transport "verbs". Choose from self,shm,ofi,tcp and' in output

    (moved / "lib/tern/mca_pml_tern.so").unlink()
    assert "make install" in tern.run([link, *job], ok=False)


def test_configure_names_the_package_of_open_mpi(tern, tmp_path):
    output = tern.run([CONFIGURE, "-q", "--with-mpi=/nonexistent"], cwd=tmp_path, ok=False)
    assert "install the package libopenmpi-dev" in output


def test_configure_names_the_package_of_hwloc(tern, tmp_path):
    """Open MPI loads a copy of the library, and no headers lie beside that."""
    library = re.search(r"/\S*/libhwloc\.so\S*", tern.run(["ldd", tern.ompi_info]))[0]
    folder = tmp_path / "hwloc/lib"
    folder.mkdir(parents=True)
    shutil.copy(library, folder)
    output = tern.run([CONFIGURE, "-q"], {"LD_LIBRARY_PATH": str(folder)}, cwd=tmp_path, ok=False)
    assert f"the headers of {folder}/libhwloc.so" in output
    assert "install the package libhwloc-dev" in output


def test_configure_names_the_packages_that_the_internal_headers_need(tern, tmp_path):
    for header in "event.h", "pmix.h":
        (tmp_path / header).write_text("#error This header is not installed.\n")
    output = tern.run([CONFIGURE, "-q", f"CPPFLAGS=-I{tmp_path}"], cwd=tmp_path, ok=False)
    assert re.search("packages is missing: libevent-dev .*libpmix-dev", output)
