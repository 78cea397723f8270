"""tern-run across nodes."""

import re
import shutil
from dataclasses import replace

import pytest


@pytest.fixture
def tern(tern, tmp_path):
    """An installation that has been moved."""
    folder = tmp_path / "new place"
    shutil.copytree(tern.folder / "prefix", folder / "prefix")
    for name in "test", "Makefile":
        (folder / name).symlink_to(tern.folder / name)
    return replace(tern, folder=folder)


@pytest.mark.parametrize("programs", [1, 2])
def test_settings_reach_every_node(on_nodes, tern, tmp_path, request, programs):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("pml = ob1\nbtl_tern_ofi_use = always\n")
    (tmp_path / "tuning").write_text("--mca pml_tern_verbose 1\n")
    program = [tern.program("fault_traffic"), "open_tallies", "mixed_sizes", "print_tallies"]
    show = ["sh", "-c", 'echo "$0 on $(uname -n): $OMPI_MCA_pml_tern_protocol"; exec "$@"']
    command = ["--tune", "tuning", "--mca", "pml_tern_protocol", "copy"]
    if programs == 1:
        command += ["--host", "node-a,node-b", "-np", 2, *show, "first", *program]
    else:
        request.getfixturevalue("several_programs")
        command += ["--host", "node-a", "-np", 1, *show, "first", *program, ":"]
        # The mpirun of 6.0 gives a tune file to one program only, with any PML.
        command += ["--tune", "tuning"] if tern.is_open_mpi_6 else []
        command += ["--host", "node-b", "-np", 1, *show, "second", *program]
    output = on_nodes(
        *command, layout=(), transports=None, rails="rail0,rail1", env={"HOME": str(tmp_path)}
    )
    assert "first on node-a: copy" in output
    assert f"{'first' if programs == 1 else 'second'} on node-b: copy" in output
    assert "tern: node-a to node-b: ofi, 2 rails" in output
    assert "tern: node-b to node-a: ofi, 2 rails" in output
    assert re.search(r"tally pml_tern_copied_bytes [1-9]", output)


def test_tern_is_missing_on_a_node(on_nodes, tern):
    """node-b's daemon and its ranks see an empty folder."""
    hide = f'mount -t tmpfs none "{tern.folder}/prefix" && exec ./agent "$@"'
    agent = tern.folder.parent / "bare-agent"
    agent.write_text(f"#!/bin/sh\nexec unshare --mount sh -c '{hide}' - \"$@\"\n")
    agent.chmod(0o755)
    launcher = ["--mca", "plm_rsh_agent", agent, "--mca", "plm_ssh_agent", agent]
    output = on_nodes(
        *launcher, tern.program("fault_traffic"), "mixed_sizes", transports=None, ok=False
    )
    assert "not installed" in output
    assert "Delaying for 1 second" in output, "without it, the message is now and then lost"
    assert re.search(r"Host: +node-b\nFramework: +(pml|btl)\nComponent: +tern", output)


def test_other_build_on_a_node(on_nodes, tern, for_other_release):
    swap = f'mount --bind "{for_other_release.components}" "{tern.components}" && exec ./agent "$@"'
    agent = tern.folder.parent / "other-agent"
    agent.write_text(f"#!/bin/sh\nexec unshare --mount sh -c '{swap}' - \"$@\"\n")
    agent.chmod(0o755)
    launcher = ["--mca", "plm_rsh_agent", agent, "--mca", "plm_ssh_agent", agent]
    output = on_nodes(*launcher, tern.program("monitored"), transports=None, ok=False)
    assert "another Open MPI than the one that runs this program on node-b." in output
    assert "this program on node-a" not in output


@pytest.mark.parametrize("network", ["ofi", "tcp", "ompi_tcp"])
def test_sessions_begin_again_across_nodes(on_nodes, tern, network):
    if not tern.program("sessions").exists():
        pytest.skip("Open MPI 4.1 lacks this: run scripts/debian-root scripts/check")
    on_nodes(tern.program("sessions"), "straggler", layout=(2, 2), transports=f"self,shm,{network}")


@pytest.mark.parametrize(
    ("words", "env", "delays"),
    [
        ([], {}, []),
        (["--mca", "opal_abort_delay", 2], {}, ["2"]),
        ([], {"OMPI_MCA_opal_abort_delay": "1"}, ["1"]),
        (
            ["sh", "-c", 'exec env "$SETTING" "$0"'],
            {"SETTING": "OMPI_MCA_opal_abort_delay=2"},
            ["2"],
        ),
    ],
    ids=["unset", "command_line", "environment", "wrapper"],
)
def test_a_node_with_tern_delays_an_abort_only_if_asked(tern, words, env, delays):
    output = tern.run(
        [tern.tern_run, "-np", 1, *words, tern.program("cli_aborts")], env=env, ok=False
    )
    assert re.findall(r"Delaying for (\d+) second", output) == delays
