"""Which transport and which rail carry the traffic of a job on two nodes."""

import re

import pytest

EXCHANGED = 4 * 250
STRAYS = 100  # of barriers and reductions, and of ranks that run ahead
TRANSPORTS = pytest.mark.parametrize("transports", ["self,shm,ofi", None], ids=["ofi", "default"])


def tallies(output, name):
    return [int(count) for count in re.findall(rf"^tally btl_tern_{name} (\d+)$", output, re.M)]


def bytes_sent(folder, interface):
    """By node-a, as its kernel has counted them."""
    return int(re.search(rf"{interface}:(.*)", (folder / "interfaces").read_text())[1].split()[8])


def test_shm_within_a_node_and_ofi_between(on_nodes, tern):
    output = on_nodes(tern.program("nodes_exchanges"), layout=(2, 2))
    shm_within, shm_between = tallies(output, "shm_packets")
    ofi_within, ofi_between = tallies(output, "ofi_packets")
    assert min(shm_within, ofi_between) >= EXCHANGED - STRAYS
    assert max(shm_between, ofi_within) < STRAYS


def test_default_is_shm_and_tcp_where_there_is_no_fabric(on_nodes, tern, tmp_path):
    output = on_nodes(tern.program("nodes_exchanges"), layout=(2, 2), transports=None)
    shm_within, shm_between = tallies(output, "shm_packets")
    assert shm_within >= EXCHANGED - STRAYS
    assert shm_between < STRAYS
    tcp_within, tcp_between = tallies(output, "tcp_packets")
    assert tcp_between >= EXCHANGED - STRAYS > STRAYS > tcp_within
    assert not any(tallies(output, "ofi_packets"))
    assert bytes_sent(tmp_path, "rail1") > EXCHANGED // 2 * 100


@pytest.mark.parametrize("transports", [None, "shm,ompi_tcp"], ids=["tcp", "ompi_tcp"])
def test_interface_on_the_command_line(on_nodes, tern, tmp_path, transports):
    """The environment names rail0."""
    job = ["--mca", "btl_tcp_if_include", "rail1", tern.program("fault_traffic"), "ten_mebibytes"]
    assert on_nodes(*job, transports=transports, rails="rail0") == ""
    assert bytes_sent(tmp_path, "rail1") > 10 << 20 > 1 << 20 > bytes_sent(tmp_path, "rail0")


@TRANSPORTS
def test_wildcards_across_both_transports(on_nodes, tern, transports):
    on_nodes(tern.program("traffic"), "single", layout=(2, 2), transports=transports)


@TRANSPORTS
def test_collectives_and_one_sided_calls(on_nodes, tern, transports):
    layers = [tern.program("layers"), "collectives", "one_sided"]
    on_nodes(*layers, layout=(2, 2), transports=transports)


def test_million_numbers_stay_in_order_over_two_rails(on_nodes, tern, tmp_path):
    cases = ["open_tallies", "ten_mebibytes", "million_numbers", "print_tallies"]
    output = on_nodes(tern.program("fault_traffic"), *cases, rails="rail0,rail1")
    for rail in ["rail0", "rail1"]:
        # More than the first message could account for.
        assert tallies(output, f"ofi_{rail}_bytes")[0] > 12 << 20
        assert bytes_sent(tmp_path, rail) > 12 << 20
