"""MCA parameters: what is accepted, what is refused, and what ompi_info says of them."""

import re
from pathlib import Path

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
        ("btl_tern_shm_streaming", "often", "never"),
        ("pml_tern_map_entries", "2m", "1024"),
        ("btl_tern_ofi_use", "sometimes", "hardware"),
        ("btl_tern_ofi_operations", "0", "128"),
        ("btl_tern_ofi_packet_size", "1000", "1024"),
    ],
)
def test_bad_value_stops_the_job(tern, name, value, remedy):
    output = tern.job(*CASES, mca={name: value}, transports=None, ok=False, timeout=60)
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


@pytest.fixture(scope="module")
def helps(tern):
    """The help text of each parameter and counter that ompi_info lists for tern."""
    env = {"OMPI_MCA_opal_mca_base_component_path": f"{tern.components}:SYSTEM_DEFAULT"}
    output = tern.run([tern.ompi_info, "--all", "--parsable"], env=env)
    return dict(re.findall(r":(?:param|pvar):((?:pml|btl)_tern_\w+):help:(.*)", output))


def test_ompi_info_lists_the_parameters_and_counters_with_help(helps):
    expected = {
        "pml_tern": "protocol eager_limit medium_limit fragment_size zero_copy_from runt_size "
        "runt_budget coalesce_limit map_entries unexpected_limit runt_messages map_overflows",
        "btl_tern_shm": "cma streaming rings bulk_size packets",
        "btl_tern_ofi": "use provider_include provider_exclude if_include packet_size operations "
        "multi_receive rma notified_write timeout packets rail0_bytes",
    }
    names = [f"{prefix}_{name}" for prefix, words in expected.items() for name in words.split()]
    assert [name for name in [*names, *helps] if len(helps.get(name, "")) < 20] == []


def test_reference_names_every_parameter_and_counter(helps):
    page = (Path(__file__).resolve().parents[2] / "docs/parameters.md").read_text()
    assert sorted(set(helps) - set(re.findall(r"\w+", page))) == []
