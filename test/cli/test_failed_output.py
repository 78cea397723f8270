"""A failure of tern-info or tern-run reaches the script that has called it."""

import os
import shutil

import pytest

JOB = 'mpirun.openmpi -np 2 "$1"'


def shell(tern, script, info=None, **options):
    """In the script, $0 is tern-info and $1 a program that says what it runs on."""
    command = ["sh", "-c", script, info or tern.tern_info, tern.program("cli_which_pml")]
    return tern.run(command, timeout=60, **options)


@pytest.fixture(params=["other_mpi", "no_components", "exported_pml", "override", "arguments"])
def failing(request, tern, tmp_path):
    """Runs a script in which ENV is an eval of lines that tern-info cannot give."""
    info, env, options = None, {}, "--env"
    if request.param == "other_mpi":
        (tmp_path / "mpirun").write_text("#!/bin/sh\necho 'mpirun (Open MPI) 4.0.3'\n")
        (tmp_path / "mpirun").chmod(0o755)
        env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    elif request.param == "no_components":
        info = shutil.copy(tern.tern_info, tmp_path)
    elif request.param == "exported_pml":
        env["OMPI_MCA_mca_base_env_list"] = "OMPI_MCA_pml=ob1"
    elif request.param == "override":
        (tmp_path / "openmpi-mca-params-override.conf").write_text("pml = ob1\n")
        env["OPAL_SYSCONFDIR"] = str(tmp_path)
    else:
        options = "--json --env"

    def run(script):
        script = script.replace("ENV", f'eval "$("$0" {options})"')
        return shell(tern, script, info, env=env, ok=False)

    return run


@pytest.mark.parametrize("script", ["set -e; ENV; echo went on", "ENV || exit; echo went on"])
def test_eval_fails(failing, script):
    output = failing(script)
    assert output.startswith("tern-info: ")
    assert "went on" not in output


def test_job_stops_if_the_script_goes_on(failing):
    output = failing(f"ENV; echo went on; {JOB}")
    assert "went on" in output
    assert "runs on" not in output


def test_success_undoes_a_failure(tern):
    script = f'eval "$("$0" --env --json)"; eval "$("$0" --env)" && {JOB}'
    output = shell(tern, f"{script}; printenv OMPI_MCA_btl", env={"OMPI_MCA_btl": "tern_self,tcp"})
    assert output.endswith("runs on tern\n" * 2 + "tern_self,tcp\n")


def test_eval_without_quotes(tern):
    assert shell(tern, f'eval $("$0" --env) && {JOB}').count("runs on tern") == 2


def test_lines_that_are_cut_short_fail(tern):
    lines = tern.run([tern.tern_info, "--env"]).splitlines()
    assert len(lines) > 3
    for count in range(1, len(lines)):
        tern.run(["sh", "-c", 'eval "$0"', "\n".join(lines[:count])], ok=False)


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize(
    "command",
    [f"tern-info {option}" for option in ("--env", "--help", "--version", "--json", "")]
    + ["tern-run --help", "tern-run --version"],
)
def test_failed_write(tern, command, redirection):
    script = f'"$0"/{command} {redirection}'
    assert "cannot write the output" in shell(tern, script, tern.tern_info.parent, ok=False)


def test_failed_write_of_a_ranks_answer(tern):
    command = [tern.tern_run, "--timeout", 60, "-np", 2, tern.program("hangs"), "ring"]
    with tern.start(command) as job:
        try:
            ask = f'"$0" --pid {job.stdout.readline().split()[-1]}'
            assert "The job goes on" in shell(tern, ask)
            assert "cannot write the output" in shell(tern, f"{ask} >/dev/full", ok=False)
        finally:
            job.terminate()
            job.communicate(timeout=30)
