"""MCA parameters: what is accepted, what is refused, and what ompi_info says of them."""

import re

import pytest

CASES = ["fault_traffic", "open_tallies", "mixed_sizes", "print_tallies"]


def tally(tern, name, mca):
    return int(re.search(rf"tally {name} (\d+)", tern.job(*CASES, mca=mca, timeout=60))[1])


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("pml_tern_eager_limit", "lots", "auto"),
        ("pml_tern_eager_limit", "-1", "auto"),
        ("pml_tern_medium_limit", "99999999999999999999999", "auto"),
        ("pml_tern_fragment_size", "63", "64"),
        ("pml_tern_unexpected_limit", "4 kittens", "128"),
        ("pml_tern_protocol", "fast", "split"),
        ("btl_tern_shm_cma", "maybe", "true"),
        ("btl_tern_shm_rings", "100000", "16"),
        ("btl_tern_shm_bulk_size", "1k", "65536"),
    ],
)
def test_bad_value_stops_the_job(tern, name, value, remedy):
    output = tern.job(*CASES, mca={name: value}, ok=False, timeout=60)
    assert f"Parameter: {name}" in output
    assert f'"{value}"' in output
    assert re.search(rf"Set it to [^-]*{remedy}", output)
    assert "tally" not in output


@pytest.mark.parametrize("value", ["70001", "69k", " 69 KiB ", "69K", "69kb"])
def test_size_as_people_write_it(tern, value):
    """Messages of 70001 bytes are medium under these limits, and are not by default."""
    name = "pml_tern_medium_messages"
    assert tally(tern, name, {"pml_tern_medium_limit": value}) > tally(tern, name, {})


@pytest.mark.parametrize("value", ["64k", " 64 KiB "])
def test_least_bulk_size(tern, value):
    tern.job(*CASES, mca={"btl_tern_shm_bulk_size": value, "btl_tern_shm_cma": "TRUE"}, timeout=60)


@pytest.mark.parametrize("value", ["FALSE", " no ", "0"])
def test_switch_and_word_in_any_case(tern, value):
    mca = {"btl_tern_shm_cma": value, "pml_tern_protocol": " Get "}
    assert tally(tern, "btl_tern_shm_cma_bytes", mca) == 0


def test_ompi_info_lists_the_parameters_with_help(tern):
    env = {"OMPI_MCA_opal_mca_base_component_path": f"{tern.components}:SYSTEM_DEFAULT"}
    output = tern.run(["ompi_info", "--all", "--parsable"], env=env)
    helps = dict(re.findall(r":param:((?:pml|btl)_tern_\w+):help:(.*)", output))
    pml = "protocol eager_limit medium_limit fragment_size zero_copy_from unexpected_limit"
    names = [f"pml_tern_{name}" for name in pml.split()]
    names += [f"btl_tern_shm_{name}" for name in ["cma", "rings", "bulk_size"]]
    assert [name for name in names if len(helps.get(name, "")) < 20] == []
