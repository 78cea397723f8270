"""The modulefiles that `make install` writes, under Debian's Lmod. It stands in for Environment
Modules too, which Debian cannot install beside it, by reading the file in Tcl."""

import re
import shutil

import pytest

pytestmark = pytest.mark.usefixtures("full_installation")

# Of a path in Tcl, Lmod garbles the characters that only the first has.
ODD = {"lua": 'a b$c[d]{e&f;"\\nü', "tcl": "a b$c[d]{e&f;"}


@pytest.fixture(params=["lua", "tcl"])
def language(request):
    return request.param


@pytest.fixture
def prefix(tern):
    return tern.folder / "prefix"


def file_in(folder, language):
    (file,) = (folder / "tern").glob("*.lua" if language == "lua" else "*[0-9]")
    return file


@pytest.fixture
def shell(tern, tmp_path):
    """Runs a script that has the command `module`, with `folder` for its modulefiles."""

    def run(folder, script, *words, **options):
        env = {"MODULEPATH": str(folder), "HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
        env["LMOD_PAGER"] = "none"
        script = f"source /usr/share/lmod/lmod/init/bash; unset MANPATH; set -e; {script}"
        return tern.run(["bash", "-c", script, "bash", *words], env=env, timeout=60, **options)

    return run


@pytest.fixture
def site(prefix, language, tmp_path):
    """A site's own folder of modulefiles, with a link to one of tern's."""
    file = file_in(prefix / "share/modulefiles", language)
    (tmp_path / "site/modules/tern").mkdir(parents=True)
    (tmp_path / "site/modules/tern" / file.name).symlink_to(file)
    return tmp_path / "site/modules"


def assert_finds(shell, folder, prefix):
    found = shell(folder, "module load tern; type -P tern-run; man -w tern-parameters")
    assert found == f"{prefix}/bin/tern-run\n{prefix}/share/man/man7/tern-parameters.7\n"


def test_load_finds_commands_and_pages_and_hides_none(shell, site, prefix):
    assert_finds(shell, site, prefix)
    assert "/usr/share/man" in shell(site, "module load tern; manpath -q").strip().split(":")


def test_unload_undoes_it(shell, site):
    show = 'echo "$PATH ${MANPATH-unset}"'
    script = f"{show}; module load tern; {show}; module unload tern; {show}"
    before, loaded, after = shell(site, script).splitlines()
    assert before == after != loaded


@pytest.mark.parametrize("command", ["help", "whatis"])
def test_it_names_its_open_mpi(tern, shell, site, command):
    text = " ".join(shell(site, f"module {command} tern").split())
    assert f"tern {tern.configured('VERSION')}" in text
    assert f"for Open MPI {tern.configured('MPI_VERSION')}" in text
    assert command == "whatis" or tern.mpirun in text


def test_only_a_job_that_asks_runs_on_tern(tern, shell, site):
    script = 'module load tern; "$1" -np 2 "$2"; tern-run -np 2 "$2"'
    output = shell(site, script, tern.mpirun, tern.program("cli_which_pml"))
    assert re.findall("runs on (.*)", output) == ["another PML"] * 2 + ["tern"] * 2


def test_copy_is_refused(shell, site, language):
    link = file_in(site, language)
    original = link.resolve()
    link.unlink()
    shutil.copy(original, link)
    output = " ".join(shell(site, "module load tern", ok=False).split())
    assert "there is no tern-run in" in output and "make a link to it and not a copy" in output


def test_moved_installation(shell, prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / f"it's {ODD['lua']}")
    assert_finds(shell, moved / "share/modulefiles", moved)


def test_staged_in_a_sites_folder_for_an_odd_prefix(tern, shell, prefix, language, tmp_path):
    stage, odd = tmp_path / "stage", ODD[language]
    make = ["make", "-C", tern.folder, f"DESTDIR={stage}", "modulefiledir=/site"]
    make.append(f"prefix=/{odd.replace('$', '$$')}")
    tern.run([*make, "install-modulefile"])
    root = shutil.copytree(stage, tmp_path / "root")
    shutil.copytree(prefix, root / odd)
    if language == "tcl":
        file_in(root / "site", "lua").unlink()
    assert_finds(shell, root / "site", root / odd)

    (stage / "site/tern/0.0").touch()
    tern.run([*make, "uninstall-modulefile"])
    assert [path.name for path in (stage / "site/tern").iterdir()] == ["0.0"]
