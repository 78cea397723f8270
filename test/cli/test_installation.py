"""What configure says, and what `make install` leaves."""

import shutil
from pathlib import Path

import pytest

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
    assert 'this build of tern has no transport "verbs". Choose from self,shm,ofi and' in output

    (moved / "lib/tern/mca_pml_tern.so").unlink()
    assert "make install" in tern.run([link, *job], ok=False)


def test_configure_names_the_package_of_open_mpi(tern, tmp_path):
    output = tern.run([CONFIGURE, "-q", "--with-mpi=/nonexistent"], cwd=tmp_path, ok=False)
    assert "install the package libopenmpi-dev" in output


@pytest.mark.parametrize(
    ("found", "package"),
    [({}, "libhwloc-dev"), ({"HWLOC_CFLAGS": "-I.", "HWLOC_LIBS": "-lhwloc"}, "libpmix-dev")],
)
def test_configure_names_the_package_of_a_library(tern, tmp_path, found, package):
    env = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""} | found
    output = tern.run([CONFIGURE, "-q"], env=env, cwd=tmp_path, ok=False)
    assert f"install the package {package}" in output


def test_network_libraries_are_needed_unless_they_are_left_out(tern, tmp_path):
    env = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    env |= {"HWLOC_CFLAGS": "-I.", "HWLOC_LIBS": "-lhwloc"}
    env |= {"PMIX_CFLAGS": "-I.", "PMIX_LIBS": "-lpmix"}
    configure = [CONFIGURE, "-q", "--config-cache"]
    output = tern.run(configure, env=env, cwd=tmp_path, ok=False)
    assert "install the package libfabric-dev" in output
    assert "--without-libfabric" in output

    configure.append("--without-libfabric")
    output = tern.run(configure, env=env, cwd=tmp_path, ok=False)
    assert "install the packages libibverbs-dev and librdmacm-dev" in output
    assert "--without-verbs" in output

    tern.run([*configure, "--without-verbs"], env=env, cwd=tmp_path)
    show = ["make", "--eval", "show: ; @echo $(component_LTLIBRARIES)", "show"]
    components = tern.run(show, cwd=tmp_path)
    assert "mca_btl_tern_shm" in components
    assert "mca_btl_tern_ofi" not in components
    assert "mca_btl_tern_verbs" not in components
