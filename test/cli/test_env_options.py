"""tern-info --env takes tern-run's own options."""

import re

import pytest


def after_env(tern, options, script, *words, **more):
    """In the script, "$@" is `words`."""
    lines = tern.run([tern.tern_info, "--env", *options], **more)
    return tern.run(["sh", "-ec", f'eval "$0"; {script}', lines, *words], timeout=60, **more)


@pytest.mark.parametrize(
    "options",
    [
        ["--transports", "SHM, tcp", "--stall", "2.5 min", "--report", "run.html"],
        ["--transports=tern_ofi", "--stall=0", "--report=/a/b.html"],
        ["--stall", "1", "--stall", "2", "--transports", "shm"],
    ],
)
def test_ranks_get_what_tern_run_gives_them(tern, tmp_path, options):
    def settings(output):
        names = "OMPI_MCA_btl|OMPI_MCA_pml_tern_\\w+|OMPI_TERN_DEFAULT_BTL"
        return sorted(re.findall(f"^(?:{names})=.*", output, re.M))

    job = ["-np", 1, "env"]
    expected = settings(tern.run([tern.tern_run, *options, *job], cwd=tmp_path, timeout=60))
    assert len(expected) == (3 if "report" in " ".join(options) else 2)
    assert settings(after_env(tern, options, '"$@"', tern.mpirun, *job, cwd=tmp_path)) == expected


def test_job_follows_them_and_a_name_stays_text(tern, tmp_path):
    page = 'it\'s $(touch x) `touch x`;\n\\ "*".html'
    (tmp_path / "elsewhere").mkdir()
    job = [tern.mpirun, "-np", 2, tern.program("fault_exchange")]
    env = {"MOVED_COUNTERS": "pml_tern_bytes_on_tcp"}
    options = ["--transports", "tcp", "--report", page]
    after_env(tern, options, 'cd elsewhere; "$@"', *job, env=env, cwd=tmp_path)
    assert {path.name for path in tmp_path.rglob("*")} == {"elsewhere", page}
    assert "<html" in (tmp_path / page).read_text()


@pytest.mark.parametrize(
    ("options", "env"),
    [
        (["--transports"], {}),
        (["--transports", "--stall", "1"], {}),
        (["--transports", " ,"], {}),
        (["--transports", "shm,$(false)"], {}),
        (["--transports", "shm"], {"OMPI_MCA_mca_base_env_list": "OMPI_MCA_btl=self,tcp"}),
        (["--stall"], {}),
        (["--stall", "soon"], {}),
        (["--report"], {}),
        (["--report="], {}),
    ],
)
def test_errors_are_those_of_tern_run_and_fail_the_eval(tern, options, env):
    refusal = tern.run([tern.tern_run, *options, "-np", 1, "true"], env=env, ok=False)
    assert refusal.startswith("tern-run: ")
    command = ["sh", "-c", 'eval "$("$0" --env "$@")"', tern.tern_info, *options]
    assert tern.run(command, env=env, ok=False) == refusal.replace("tern-run", "tern-info", 1)


@pytest.mark.parametrize(
    "options", [["--stall", "5"], ["--json", "--report=a"], ["--transports", "shm", "--pid", "1"]]
)
def test_without_env_they_are_refused(tern, options):
    command = ["sh", "-c", 'eval "$("$0" "$@")"', tern.tern_info, *options]
    assert 'only with --env. Use them as in eval "$(tern-info --env' in tern.run(command, ok=False)


def test_stock_transport_after_a_failure(tern, release):
    name = "vader" if release == 4 else "sm"
    script = f'eval "$("$0" --env --stall)"; eval "$("$0" --env --transports {name})" && env'
    output = tern.run(["sh", "-c", script, tern.tern_info])
    assert f"OMPI_MCA_btl=tern_self,{name}\n" in output
    assert "has-failed" not in output
