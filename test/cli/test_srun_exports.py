"""What tern-info --env makes of srun's list of variables. test/slurm has srun read it."""

import re

import pytest


def list_after(tern, before, evals=1):
    script = 'eval "$("$0" --env)"; ' * evals + 'printf %s "${SLURM_EXPORT_ENV-unset}"'
    env = {} if before is None else {"SLURM_EXPORT_ENV": before}
    return tern.run(["sh", "-ec", script, tern.tern_info], env=env)


@pytest.mark.parametrize("before", [None, "ALL", "A=1,all"])
def test_no_limit_needs_no_change(tern, before):
    assert list_after(tern, before) == (before or "unset")


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        ("NONE", ""),
        ("NIL", ""),
        ("A,none,B", "A,"),
        ("A,OMPI_MCA_pml=ob1,B=2", "A,B=2,"),
        ("""A="x,ALL,NONE",B='$(false)'""", """A="x,ALL,NONE",B='$(false)',"""),
    ],
)
def test_users_entries_stay_and_a_second_eval_adds_nothing(tern, before, kept):
    after = list_after(tern, before)
    assert re.fullmatch(re.escape(kept) + r"HOME(,OMPI_\w+)+", after)
    assert "OMPI_MCA_pml" in after.split(",")
    assert list_after(tern, before, evals=2) == after


def test_list_has_every_parameter(tern):
    env = {"OMPI_MCA_opal_mca_base_component_path": f"{tern.components}:SYSTEM_DEFAULT"}
    output = tern.run([tern.ompi_info, "--all", "--parsable"], env=env)
    names = re.findall(r":param:([a-z]+_tern_\w+):value:", output)
    assert "pml_tern_stall" in names
    assert {f"OMPI_MCA_{name}" for name in names} <= set(list_after(tern, "NONE").split(","))
