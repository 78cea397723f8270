"""Jobs under srun, sbatch and salloc run on tern."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("slurm")

PAGE = (Path(__file__).resolve().parents[2] / "docs/running.md").read_text()
DOCUMENTED = re.search(r"## In a batch script\n.*?```sh\n(.*?)```", PAGE, re.S)[1]

# Users have copied this one from earlier docs, with and without the "|| exit".
EARLIER = """#!/bin/sh
eval "$(PREFIX/bin/tern-info --env)" || exit
export OMPI_MCA_pml_tern_slow_path=error   # rather fail now than run on tcp for hours
export OMPI_MCA_pml_tern_stall=10min       # if it hangs, the log says why
srun --mpi=pmix ./app
"""
RELEASED = EARLIER.replace(" || exit", "")
# After NIL a script has no HOME, without which Open MPI 5.0 starts no rank on any PML.
WITH_HOME = RELEASED.replace("\n", "\nexport HOME=$PWD\n", 1)


def installed(tern, script):
    return script.replace("PREFIX", str(tern.folder / "prefix"))


def assert_on_tern(output):
    """Both the PML and the BTL have counted the data."""
    assert re.search(r"^tally pml_tern_medium_messages [1-9]", output, re.M), output
    assert re.search(r"^tally btl_tern_shm_packets [1-9]", output, re.M), output


def test_srun(slurm):
    output = slurm.run('eval "$(tern-info --env --report run.html)"; srun -n 2 --mpi=pmix ./app')
    assert_on_tern(output)
    assert "tern:" not in output
    assert "<html" in (slurm.folder / "run.html").read_text()


def test_tern_info_finds_the_ranks_of_srun(slurm, tern):
    script = """eval "$(tern-info --env)"
        srun -n 2 --mpi=pmix "$1" ring >log 2>&1 & srun=$!
        trap 'kill -INT $srun; sleep 0.2; kill -INT $srun; wait' EXIT
        until [ "$(grep -c process log)" = 2 ]; do sleep 0.1; done
        sleep 1; tern-info --pid $srun"""
    assert "wait for each other: 0 -> 1 -> 0" in slurm.run(script, words=[tern.program("hangs")])


def test_stall_abort_under_srun(slurm, tern):
    script = """eval "$(tern-info --env --stall 1 --stall-abort --report run.txt)"
        srun -n 2 --mpi=pmix "$1" ring || echo "status $?" """
    output = slurm.run(script, words=[tern.program("hangs")])
    assert "wait for each other" in output and output.endswith("status 117\n"), output
    assert (slurm.folder / "run.txt").read_text().startswith("The job hung")


def test_tern_for_another_open_mpi(slurm, for_other_release):
    script = 'eval "$("$1" --env)"; srun -n 2 --mpi=pmix ./app'
    output = slurm.run(script, words=[for_other_release.tern_info], ok=False)
    assert "Built for:  Open MPI v9" in output and "Running on: Open MPI v" in output


def test_tern_run_in_an_allocation(slurm):
    """The number of ranks is the allocation's."""
    assert_on_tern(slurm.run("salloc --ntasks 2 tern-run --bind-to none ./app"))
    assert [each["OMPI_COMM_WORLD_SIZE"] for each in slurm.environments()] == ["2", "2"]


@pytest.mark.parametrize(
    ("script", "export"),
    [
        pytest.param(DOCUMENTED, None, id="documented"),
        pytest.param(DOCUMENTED, "NONE", id="documented-none"),
        pytest.param(EARLIER, "NONE", id="earlier-none"),
        pytest.param(RELEASED, "NONE", id="released-none"),
        pytest.param(WITH_HOME, "NIL", id="released-nil"),
        pytest.param(RELEASED, "ALL,OMPI_MCA_ompi_pml=ob1", id="released-all-and-ob1"),
    ],
)
def test_batch_script(tern, slurm, script, export):
    words = [f"--export={export}"] if export else []
    assert_on_tern(slurm.submit(installed(tern, script), *words))
    for environment in slurm.environments():
        assert environment["OMPI_MCA_pml_tern_slow_path"] == "error"
        assert environment["OMPI_MCA_pml_tern_stall"] == "10min"


def test_ranks_get_the_users_list_and_terns_variables_and_no_more(tern, slurm):
    first, line, rest = EARLIER.split("\n", 2)
    script = "\n".join([first, line, line, "export OF_SCRIPT=1", rest])
    env = {"LISTED": "1", "OF_SHELL": "1"}
    assert_on_tern(slurm.submit(installed(tern, script), "--export=LISTED,GIVEN=a b", env=env))
    for environment in slurm.environments():
        assert (environment["LISTED"], environment["GIVEN"]) == ("1", "a b")
        assert not {"OF_SHELL", "OF_SCRIPT"} & environment.keys()


@pytest.mark.parametrize("setting", ["SRUN_EXPORT_ENV=none", "SLURM_EXPORT_ENV="])
def test_other_ways_to_have_srun_pass_nothing_on(slurm, setting):
    script = f'export {setting}; eval "$(tern-info --env)"; srun -n 2 --mpi=pmix ./app'
    assert_on_tern(slurm.run(script))


def test_documented_script_fails_on_a_wrong_prefix(slurm):
    output = slurm.submit(DOCUMENTED.replace("PREFIX", "/no/such/prefix"), ok=False)
    assert "/no/such/prefix/bin/tern-info: not found" in output
    assert list(slurm.folder.glob("environment.*")) == []


def test_script_that_goes_on_after_a_failure_runs_no_job(tern, slurm):
    script = installed(tern, RELEASED).replace("--env", "--env --stall soon")
    output = slurm.submit(script, "--export=NONE", ok=False)
    assert "An error occurred in MPI_Init" in output and "tally" not in output


def test_old_list_of_btls_gets_one_line(tern, slurm):
    """Slurm has no name service, through which the ranks otherwise agree on who prints."""
    old = 'export OMPI_MCA_btl=self,vader; srun -n 3 --mpi=pmix "$1"'
    output = slurm.run(f'eval "$(tern-info --env)"; {old}', words=[tern.program("cli_all_pairs")])
    assert len(re.findall("^tern: .* instead of shm", output, re.M)) == 1, output
