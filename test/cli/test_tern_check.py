"""tern-check's arguments, refusals and output, on one node. test/nodes has it on networks."""

import re

import pytest


@pytest.fixture
def program(tern):
    return tern.tern_run.with_name("tern-check")


@pytest.fixture
def check(tern):
    def run(*arguments, ranks=2, mca=None, **options):
        command = [tern.tern_run, *tern.mca_words(mca), "-np", ranks, "tern-check", *arguments]
        return tern.run(command, timeout=90, **options)

    return run


def refusal(tern, command, env=None):
    with tern.start(["timeout", 60, *command], env) as process:
        output = process.communicate()[0]
    assert process.returncode == 2, output
    (line,) = re.findall(r"^tern-check: (.*)", output, re.M)
    return line


def test_help_and_version_need_no_job_and_come_once_in_one(tern, program, check):
    assert tern.run([program, "--version"]) == tern.run([tern.tern_run, "--version"])
    assert check("--help") == tern.run([program, "-h"])


def test_man_page_has_the_options_of_the_help(tern, program):
    page = (tern.folder / "prefix/share/man/man1/tern-check.1").read_text().replace("\\-", "-")
    options = re.findall(r"^  (--\w+)", tern.run([program, "--help"]), re.M)
    assert len(options) > 2
    assert re.findall(r"^\.TP\n.*?(--\w+)", page, re.M) == options


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["hosts"], 'unknown argument "hosts". Try'),
        (["--all=no"], 'unknown argument "--all=no"'),
        (["--partners"], "--partners needs a whole number above zero."),
        (["--partners=0"], '--partners needs a whole number above zero, not "0"'),
        (["--partners", "4x"], '--partners needs a whole number above zero, not "4x"'),
        (["--partners", "9" * 10], "--partners needs a whole number"),
        (["--time", "soon"], "--time needs a time above zero, such as 30"),
        (["--timeout=0"], "--timeout needs a time above zero"),
    ],
)
def test_bad_arguments(tern, program, arguments, complaint):
    assert refusal(tern, [program, *arguments]).startswith(complaint)


def test_job_complains_of_an_argument_once(tern):
    assert "unknown argument" in refusal(tern, [tern.tern_run, "-np", 3, "tern-check", "--fast"])


def test_one_rank_is_refused(tern):
    assert "has one rank" in refusal(tern, [tern.tern_run, "-np", 1, "tern-check"])


def test_job_on_another_pml_is_refused_even_with_tern_on_its_path(tern, program):
    env = {"OMPI_MCA_opal_mca_base_component_path": f"{tern.components}:SYSTEM_DEFAULT"}
    mca = tern.mca_words({"pml": "ob1", "btl": "self,tcp"})
    line = refusal(tern, [tern.mpirun, *mca, "-np", 2, program], env)
    assert line.startswith('this job does not run on tern. Run "tern-run')


def test_own_programs_are_not_taken_from_the_path(tern, tmp_path):
    for name in "tern-check", "tern-info":
        (tmp_path / name).write_text("#!/bin/sh\necho another\n")
        (tmp_path / name).chmod(0o755)
        command = [tern.tern_run, "-np", 1, name, "--version"]
        output = tern.run(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, timeout=60)
        assert output.startswith("tern ")


def test_partners_are_bounded_and_no_round_begins_once_the_time_is_up(check):
    output = check("--partners", 3, "--time=1ms", ranks=5)
    assert "5 ranks on 1 node: up to 3 partners for each, which makes 6 of the 10 pairs." in output
    assert "The time was up after 1 of 3 rounds." in output
    assert re.findall(r"^\S+:(\d) +\S+:(\d) +shm ", output, re.M) == [("1", "4"), ("2", "3")]


@pytest.mark.parametrize(("eager", "medium"), [("0", "0"), ("1k", "1g")])
def test_limits_at_their_extremes(check, eager, medium):
    output = check(mca={"pml_tern_eager_limit": eager, "pml_tern_medium_limit": medium})
    assert "Passed" in output
    ran = re.search(r"Protocols that ran: (.*)", output)[1]
    assert ("medium" in ran, "rendezvous" in ran) == (medium != "0", medium == "0")


def test_peer_variables(tern):
    mca = {"pml_tern_eager_limit": 1000, "pml_tern_medium_limit": 5000}
    tern.job("cli_peer_variables", ranks=3, mca=mca)
