"""A parameter file means the same with CRLF line ends as with LF."""

import json
import re

import pytest

TRAFFIC = ["open_tallies", "mixed_sizes", "print_tallies"]
ASSIGNMENT = "{} = {}"

# The file, the form of its lines, and the words that have mpirun read it.
FILES = {
    "user": (".openmpi/mca-params.conf", ASSIGNMENT, []),
    "param_files": ("file", ASSIGNMENT, ["--mca", "mca_base_param_files", "file"]),
    "tune": ("file", "--mca {} {}", ["--tune", "file"]),
    "exports": ("file", "-x OMPI_MCA_{}={}", ["--tune", "file"]),
}


def write(path, form, settings):
    path.parent.mkdir(exist_ok=True)
    lines = ["# A comment.", "", *(form.format(*setting) for setting in settings.items())]
    path.write_text("\n".join(lines) + "\n", newline="\r\n")


@pytest.fixture(params=FILES)
def run_with(request, tern, tmp_path):
    name, form, words = FILES[request.param]

    def run_with(settings, *program):
        write(tmp_path / name, form, settings)
        command = [tern.tern_run, *words, "-np", 2, *program]
        return tern.run(command, env={"HOME": str(tmp_path)}, cwd=tmp_path, timeout=60)

    return run_with


def test_every_kind_of_parameter(tern, tmp_path, run_with):
    settings = {
        "pml": "tern",
        "btl": "tern_self,tern_ofi",
        "btl_tern_ofi_provider_include": "tcp",
        "pml_tern_report": "r.html",
        "pml_tern_protocol": "copy",
        "pml_tern_medium_limit": "16k",
        "pml_tern_stall": "5min",
        "btl_tern_shm_cma": "false",
    }
    output = run_with(settings, tern.program("fault_traffic"), *TRAFFIC)
    assert re.search(r"tally btl_tern_ofi_packets [1-9]", output)
    assert [path.name for path in tmp_path.glob("r.*")] == ["r.html"]


def test_osc(tern, run_with):
    output = run_with({"osc": "sm"}, tern.program("cli_which_pml"))
    assert output.count("runs on tern") == 2


def test_empty_value_is_the_default(tern, tmp_path):
    names = ["pml_tern_eager_limit", "pml_tern_report", "btl_tern_shm_cma"]
    write(tmp_path / ".openmpi/mca-params.conf", ASSIGNMENT, dict.fromkeys(names, ""))
    tern.job("cli_which_pml", env={"HOME": str(tmp_path)}, cwd=tmp_path, timeout=60)
    assert [path.name for path in tmp_path.iterdir()] == [".openmpi"]


def test_tern_info(tern, tmp_path):
    settings = {"btl_tern_ofi_provider_include": "sockets"}
    write(tmp_path / ".openmpi/mca-params.conf", ASSIGNMENT, settings)
    output = tern.run([tern.tern_info, "--json"], env={"HOME": str(tmp_path)})
    providers = json.loads(output[output.index("{") :])["transports"]["ofi"]["providers"]
    assert {each["provider"] for each in providers if each["chosen"]} == {"sockets"}


def test_app_file(tern, tmp_path):
    (tmp_path / "apps").write_text(f"-np 2 {tern.program('cli_which_pml')}\n", newline="\r\n")
    assert tern.run([tern.tern_run, "--app", tmp_path / "apps"]).count("runs on tern") == 2


def test_spaces_around_a_path(tern, tmp_path):
    tern.job("cli_which_pml", mca={"pml_tern_report": " my run.html "}, cwd=tmp_path, timeout=60)
    assert [path.name for path in tmp_path.iterdir()] == ["my run.html"]
