"""tern-info, and that jobs do what it says."""

import json
import os
import re
import shutil
import socket

import pytest


def report(tern, *wrapper, program=None, **mca):
    env = {f"OMPI_MCA_{name}": value for name, value in mca.items()}
    return json.loads(tern.run([*wrapper, program or tern.tern_info, "--json"], env=env))


def with_strict_provider(tern, **settings):
    variables = [f"STRICT_{name}={value}" for name, value in settings.items()]
    return ["env", f"LD_PRELOAD={tern.folder}/test/ofi/.libs/strict.so", *variables]


def test_machine_and_transports(tern):
    facts = report(tern, "prlimit", "--memlock=65536", btl_tern_ofi_provider_include="sockets")
    versions = f"tern {facts['tern']}, for Open MPI {facts['open_mpi']}\n"
    assert tern.run([tern.tern_info, "--version"]) == versions
    assert socket.gethostname().startswith(facts["node"])
    assert facts["locked_memory_limit"] == 65536
    space = os.statvfs("/dev/shm")
    assert 0 < facts["dev_shm_free"] <= facts["dev_shm_size"] == space.f_blocks * space.f_frsize

    own, shm, ofi, _, tcp = facts["transports"].values()
    assert own == {"usable": True, "by_default": True, "cause": None, "remedy": None}
    assert shm["usable"] and shm["by_default"]
    assert tcp["usable"] and tcp["by_default"]
    chosen = [(each["name"], each["address"]) for each in tcp["interfaces"] if each["chosen"]]
    assert chosen == [("lo", "127.0.0.1/8")]
    assert ofi["usable"] and not ofi["by_default"]
    assert "name ofi in --transports" in ofi["remedy"]
    assert [each["provider"] for each in ofi["providers"] if each["chosen"]] == ["sockets"]
    assert {"provider": "shm", "device": "shm", "hardware": False, "chosen": False} in ofi[
        "providers"
    ]


def test_text_as_a_rank_of_a_job(tern):
    env = {"OMPI_MCA_btl_tern_verbs_if_include": "nosuch", "FI_PROVIDER": "shm"}
    output = tern.run(
        [tern.tern_run, "-np", 1, "prlimit", "--memlock=65536", tern.tern_info], env=env
    )
    assert "\nlocked memory limit: 64 KiB\n" in output
    assert re.search(r"\n +provider +device +hardware +chosen\n +shm +shm +no +yes\n", output)
    assert re.search(r"verbs:\n +usable: no\n +by default: no\n +cause: .+\n +remedy: .+", output)
    assert re.search(
        r"\n +interfaces:\n +name +address +chosen +speed.*\n +lo +127\.\S+ +yes", output
    )


def test_interface_that_does_not_exist(tern):
    tcp = report(tern, btl_tcp_if_include="nosuch0")["transports"]["tcp"]
    assert not tcp["usable"] and "btl_tcp_if_include" in tcp["cause"]
    job = [tern.tern_run, "--transports", "tcp", "--mca", "btl_tcp_if_include", "nosuch0", "-np", 2]
    assert tcp["cause"] in tern.run([*job, tern.program("fault_exchange")], ok=False)


def test_hardware_is_taken_by_default(tern):
    command = [*with_strict_provider(tern, profile="efa"), tern.tern_info, "--json"]
    output = re.sub(r"(?m)^tallies .*", "", tern.run(command))
    ofi = json.loads(output)["transports"]["ofi"]
    assert ofi["by_default"] and ofi["cause"] is None
    assert [(each["hardware"], each["chosen"]) for each in ofi["providers"]] == [(True, True)] * 2


def test_refused_cma_and_shared_memory(tern):
    shm = report(tern, tern.program("cli_without_sharing"), "cma")["transports"]["shm"]
    assert shm["usable"] and not shm["cma"]["allowed"]
    assert shm["cma"]["cause"] == "cross-memory attach is refused (Operation not permitted)"
    assert "ptrace_scope" in shm["cma"]["remedy"]

    refusing = [tern.program("cli_without_sharing"), "segments"]
    assert report(tern, *refusing)["transports"]["shm"]["usable"]
    job = [tern.tern_run, "-np", 2, *refusing, tern.program("fault_exchange")]
    assert tern.run(job, env={"MOVED_COUNTERS": "btl_tern_shm_packets"}) == ""

    refusing += ["sh", "-c", 'trap "" XFSZ; ulimit -f 256; exec "$@"', "sh"]  # files too
    shm = report(tern, *refusing)["transports"]["shm"]
    assert not shm["usable"]
    output = tern.run(
        [tern.tern_run, "-np", 2, *refusing, tern.program("fault_exchange")], ok=False
    )
    for text in (shm["cause"], output):
        assert "System V shared memory (Operation not permitted), nor a file" in text
    assert "kernel.shmmax" in shm["remedy"] and shm["remedy"] in output


def test_incomplete_installation_in_an_odd_folder(tern, tmp_path):
    folder = tmp_path / os.fsdecode(b'a "b"\\\n\xc3\xbc\xff')
    shutil.copytree(tern.folder / "prefix", folder)
    (folder / "lib/tern/mca_btl_tern_ofi.so").unlink()
    (folder / "lib/tern/mca_btl_tern_verbs.so").write_text("")
    facts = report(tern, program=folder / "bin/tern-info")
    assert facts["components"] == f'{tmp_path}/a "b"\\\n\u00fc\ufffd/lib/tern'
    ofi, verbs = (facts["transports"][name] for name in ("ofi", "verbs"))
    assert not ofi["usable"] and ofi["cause"] == "this build of tern has left it out"
    assert not verbs["usable"] and "cannot be loaded" in verbs["cause"]


def after_env(tern, tern_info, *command, **options):
    """Twice, as when a batch script repeats what the login shell has done."""
    script = 'eval "$("$0" --env)"; eval "$("$0" --env)"; exec "$@"'
    return tern.run(["sh", "-ec", script, tern_info, *command], **options)


def test_env_has_plain_mpirun_use_tern(tern, tmp_path):
    folder = shutil.copytree(tern.folder / "prefix", tmp_path / "it's $(touch x) `touch x` *")
    info = folder / "bin/tern-info"
    path = after_env(tern, info, "printenv", "OMPI_MCA_opal_mca_base_component_path", cwd=tmp_path)
    assert path == f"SYSTEM_DEFAULT:{folder}/lib/tern:USER_DEFAULT\n"
    assert not (tmp_path / "x").exists()

    job = ["-np", 2, tern.program("fault_traffic"), "open_tallies", "mixed_sizes", "print_tallies"]
    env = {"OMPI_MCA_ompi_pml": "ob1", "FI_PROVIDER": "sockets"}
    output = after_env(tern, info, tern.mpirun, *job, env=env)
    assert re.search(r"tally pml_tern_medium_messages [1-9]", output)
    assert not re.search(r"tally btl_tern_ofi_packets [1-9]", output)
    named = [tern.mpirun, "--mca", "btl", "tern_self,tern_ofi", "-x", "FI_PROVIDER"]
    output = after_env(tern, info, *named, *job, env=env)
    assert re.search(r"tally btl_tern_ofi_packets [1-9]", output)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--yaml"], "there are --json, --env"),
        (["json"], '"json" is not an option'),
        (["--json", "--env"], "do not go together"),
    ],
)
def test_wrong_arguments(tern, words, message):
    assert message in tern.run([tern.tern_info, *words], ok=False)


def test_bad_parameter_is_refused_as_in_a_job(tern):
    output = tern.run([tern.tern_info], env={"OMPI_MCA_btl_tern_shm_cma": "maybe"}, ok=False)
    assert "Parameter: btl_tern_shm_cma" in output
