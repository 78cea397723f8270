"""The routes by which mpirun lets a setting outrank the environment that tern-run prepares."""

import shlex

import pytest

USER_FILE = ".openmpi/mca-params.conf"
SITE_FILE = "etc/openmpi-mca-params.conf"
OVERRIDE_FILE = "etc/openmpi-mca-params-override.conf"
OB1 = "OMPI_MCA_pml=ob1"
LIST = "mca_base_env_list"
PATH = "opal_mca_base_component_path"


@pytest.fixture
def run(tern, tmp_path):
    """Words of the form NAME=VALUE in front are variables. APP stands for the program."""

    def run(line, files, ok=True):
        program = str(tern.program("cli_which_pml"))
        env = {"HOME": str(tmp_path)}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace("APP", program) + "\n")
            if name.startswith("etc/"):
                env["OPAL_SYSCONFDIR"] = str(tmp_path / "etc")
        words = [program if word == "APP" else word for word in shlex.split(line)]
        while words and not words[0].startswith("-"):
            env.update([words.pop(0).split("=", 1)])
        if not any(word.startswith("--app") for word in words):
            words += ["-np", 2, program]
        return tern.run([tern.tern_run, *words], env=env, cwd=tmp_path, ok=ok, timeout=60)

    return run


def assert_on_tern(output):
    assert output.count("runs on tern") == 2 and "another PML" not in output, output


# The release whose mpirun takes it or None for all, the line, the files, and who is blamed.
# The mpirun of 6.0 takes those of 5.0 too.
ROUTES_TO_OB1 = [
    (None, "--tune t", {"t": f"-x {OB1}"}, "-x in t"),
    (None, "--tune t", {"t": "-x A=b -x OMPI_MCA_ompi_pml = ob1"}, "-x in t"),
    (None, "--tune t,u", {"t": "--mca pml tern", "u": f"-x {OB1}"}, "-x in u"),
    (None, "--tune t", {"t": f"\ufeff-x {OB1}\r"}, "-x in t"),
    (None, "--am t", {"t": f"-x {OB1}"}, "-x in t"),
    (None, "--tune t", {"t": f"--mca {LIST} A=b;{OB1}"}, f"{LIST} in t"),
    (None, "--app a", {"a": f"-np 2 -x {OB1} APP"}, "a"),
    (None, "--app a", {"a": "-np 1 APP\n-np 1 --mca ompi_pml ob1 APP"}, "a"),
    (None, "--app a", {"a": "-np 2 --tune t APP", "t": f"-x {OB1}"}, "-x in t"),
    (None, f"--mca {LIST} 'A=b;{OB1}'", {}, f"{LIST} in the command line"),
    (None, f"OMPI_MCA_{LIST}={OB1}", {}, f"{LIST} in the environment"),
    (None, f"A={OB1} --mca {LIST} A", {}, f"{LIST} in the command line"),
    (None, "", {USER_FILE: f"{LIST} = {OB1}"}, USER_FILE),
    (None, "", {USER_FILE: f"-x {OB1}"}, USER_FILE),
    (None, "", {SITE_FILE: f"{LIST} = {OB1}"}, SITE_FILE),
    (None, "", {OVERRIDE_FILE: "pml = ob1"}, OVERRIDE_FILE),
    (None, "--mca mca_base_param_files p", {"p": f"-x {OB1}"}, "-x in p"),
    (None, "--mca ompi_pml ob1 --mca pml tern", {}, "the command line"),
    (None, f"-x {OB1} -np 1 APP : --mca pml tern", {}, "the command line"),
    (None, "--tune t -np 1 APP : --tune u", {"t": f"-x {OB1}", "u": ""}, "-x in t"),
    (4, f"--mca {LIST}_delimiter + --mca {LIST} A=b+{OB1}", {}, "the command line"),
    (4, f"--mca {LIST} A=b,{OB1}", {USER_FILE: f"{LIST}_delimiter = ,"}, "the command line"),
    (4, "OMPI_MCA_mca_base_envar_file_prefix=t", {"t": f"-x {OB1}"}, "-x in t"),
    (4, "--mca mca_base_param_file_path d --tune t", {"d/t": f"-x {OB1}"}, "-x in d/t"),
    (4, "--tune t", {"t": f"-x A=b;{OB1}"}, "-x in t"),
    (4, "--app a", {"a": "--app b", "b": f"-np 2 -x {OB1} APP"}, "b"),
    (4, f"-qx {OB1}", {}, "the command line"),
    (5, "--tune=t", {"t": "--mca pml ob1"}, "t"),
    (5, "--tun t", {"t": "--mca pml ob1"}, "t"),
    (5, "--amca t", {"t": "--mca pml ob1"}, "t"),
    (5, "--tune t", {"t": f"a=b {OB1}"}, "t"),
    (5, "--tune t", {"t": f'-x "{OB1}"'}, "-x in t"),
    (5, "--tune t --mca pml tern", {"t": "--mca ompi_pml ob1"}, "t"),
    (5, "--app=a", {"a": f"-np 2 -x {OB1} APP"}, "a"),
    (5, "--map core --mca pml ob1", {}, "the command line"),
    (5, "--spawn-timeout 60 --mca pml ob1", {}, "the command line"),
    (6, f"--set-env {OB1}", {}, "the command line"),
    (6, "--mapby core --rankby slot --bindto none --mca pml ob1", {}, "the command line"),
    (6, "--append-env A[:] b --unset-env B --mca pml ob1", {}, "the command line"),
]


@pytest.mark.parametrize(("only", "line", "files", "origin"), ROUTES_TO_OB1)
def test_route_to_ob1_is_refused_by_name(run, release, only, line, files, origin):
    if only not in (None, release, min(release, 5)):
        pytest.skip(f"this is for the mpirun of Open MPI {only}")
    output = run(line, files, ok=False)
    assert f'{origin} sets pml to "ob1"' in output
    assert "Take that setting out" in output
    assert "runs on" not in output


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("", {USER_FILE: "ompi_pml = ob1\nopal_btl = self"}),
        ("", {SITE_FILE: "ompi_pml = ob1"}),
        ("", {USER_FILE: f"# -x {OB1}\n// -x {OB1}\n/*\n-x {OB1}\n*/"}),
        ("", {USER_FILE: "mca_component_path = SYSTEM_DEFAULT"}),
        ("OMPI_MCA_mca_component_path=SYSTEM_DEFAULT", {}),
        ("--tune t --mca pml tern", {"t": "--mca pml ob1"}),
        ("--tune t", {"t": "-x OMPI_MCA_pml=tern -x A=b"}),
        (f"--mca {LIST} 'A=b;OMPI_MCA_pml_ob1_priority=99'", {}),
        ("--mca pml ' tern ' --mca btl ' tern_self,tern_shm '", {}),
        (f"--mca {PATH} SYSTEM_DEFAULT", {}),
        ("--app a", {"a": f"-np 2 APP -x {OB1}"}),
    ],
)
def test_job_runs_on_tern(run, line, files):
    assert_on_tern(run(line, files))


@pytest.mark.parametrize(
    ("line", "files"),
    [
        (f"-x OMPI_MCA_{PATH}=VALUE", {}),
        ("--tune t", {"t": f"-x OMPI_MCA_{PATH}=VALUE"}),
        ("", {OVERRIDE_FILE: "mca_base_component_path = VALUE"}),
    ],
)
def test_component_path_that_outranks_must_have_tern(run, tern, line, files):
    def run_with(path, **options):
        filled = {name: text.replace("VALUE", path) for name, text in files.items()}
        return run(line.replace("VALUE", path), filled, **options)

    assert f"Add {tern.components} to that path" in run_with("SYSTEM_DEFAULT", ok=False)
    assert_on_tern(run_with(f"SYSTEM_DEFAULT:{tern.components}"))


@pytest.mark.parametrize(
    ("line", "files", "origin"),
    [
        ("--tune t", {"t": "-x OMPI_MCA_btl=self,tcp"}, "-x in t"),
        ("--app a", {"a": "-np 2 -x OMPI_MCA_opal_btl=self,tcp APP"}, "a"),
        (f"--mca {LIST} OMPI_MCA_btl=self,tcp", {}, f"{LIST} in the command line"),
        ("", {OVERRIDE_FILE: "btl = self,tcp"}, OVERRIDE_FILE),
    ],
)
def test_btl_that_outranks_the_transports(run, line, files, origin):
    output = run(f"--transports shm {line}", files, ok=False)
    assert f'{origin} sets btl to "self,tcp"' in output
    assert_on_tern(run(line, files))


@pytest.mark.parametrize("setting", ["btl = self,tcp", "osc = sm", "pml = tern"])
def test_override_file_draws_no_complaint(run, setting):
    assert run("", {OVERRIDE_FILE: setting}) == 2 * "runs on tern\n"


def test_app_file_that_can_be_read_only_once(tern):
    script = 'exec "$0" --app <(echo -np 2 "$1")'
    assert_on_tern(tern.run(["bash", "-c", script, tern.tern_run, tern.program("cli_which_pml")]))


def test_app_file_that_names_itself(run):
    assert "a leads back to itself" in run("--app a", {"a": "--app a"}, ok=False)
