"""The tarball, staged installation and removal. scripts/check-release has the slow checks."""

import re
import shutil
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def distributed(tern, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist") / "tern"
    tern.run(["make", "-C", tern.folder, "distdir", f"distdir={folder}"])
    return folder


def test_tarball_holds_all_that_git_tracks(tern, distributed):
    if not (TOP / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout, or git is not installed")
    tracked = tern.run(["git", "-c", f"safe.directory={TOP}", "ls-files", "-z"], cwd=TOP)
    missing = set(tracked.split("\0")[:-1]) - files_under(distributed)
    assert not missing, "add these to EXTRA_DIST or DIST_FOLDERS in Makefile.am"


def test_tarball_holds_no_build_products(distributed):
    files = files_under(distributed)
    assert {"configure", "LICENSE", "debian/rules", "scripts/check"} <= files
    assert [name for name in files if re.search(r"\.(l?o|la|pyc|tar)$|^test/bin/", name)] == []


def test_staged_installation_is_whole_and_uninstall_removes_it(tern, tmp_path):
    make = ["make", "-C", tern.folder, f"DESTDIR={tmp_path}"]
    staged = tmp_path / (tern.folder / "prefix").relative_to("/")
    tern.run([*make, "install"])
    files = files_under(staged)
    assert {"bin/tern-run", "lib/tern/mca_pml_tern.so", "share/man/man7/tern-parameters.7"} <= files
    assert {"bin/tern-check", "share/man/man1/tern-check.1"} <= files
    assert len(files_under(tmp_path)) == len(files)
    assert [name for name in files if name.endswith((".la", ".a"))] == []

    tern.run([*make, "uninstall"])
    assert files_under(tmp_path) == set()
    assert list(staged.rglob("*tern*")) == []
    assert files <= files_under(tern.folder / "prefix")


def test_debian_package_has_the_version_of_tern(tern):
    version = re.match(r"tern \((.*?)\)", (TOP / "debian/changelog").read_text())[1]
    assert re.search(r"\d[\d.]*\d", tern.run([tern.tern_run, "--version"]))[0] == version
