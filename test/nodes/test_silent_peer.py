"""A peer that is gone ends the job, and one that is only busy does not."""

import re

import pytest

CONTACT = pytest.mark.parametrize("before", [[], ["contact"]], ids=["unconnected", "connected"])
IMPATIENT = {"OMPI_MCA_btl_tern_ofi_timeout": "1"}
# mpirun sees a shell that lives on, so only the transport can notice the death.
UNNOTICED = ["sh", "-c", '"$@"; [ $OMPI_COMM_WORLD_RANK = 0 ] || sleep 60; exit 1', "sh"]


def expect_report(output):
    zero, one = "ank 0 on node-a", "ank 1 on node-b"
    assert re.search(f"R{zero} cannot reach r{one}|R{one} cannot reach r{zero}", output), output
    assert "Provider: tcp;ofi_rxm" in output
    assert "Device:   rail1" in output
    assert re.search(r"Error: +\w", output)


@pytest.mark.parametrize(
    ("cut", "before"),
    [("ip link set rail1 down", []), ("ip address flush dev rail1", ["contact"])],
    ids=["link_down_unconnected", "address_removed_connected"],
)
def test_unreachable_peer(on_nodes, tern, cut, before):
    command = [tern.program("nodes_silent_peer"), *before, "cut_off"]
    expect_report(on_nodes(*command, env=IMPATIENT | {"ON_READY": cut}, timeout=25, ok=False))


@CONTACT
def test_dead_peer(on_nodes, tern, before):
    command = [*UNNOTICED, tern.program("nodes_silent_peer"), *before, "killed"]
    expect_report(on_nodes(*command, timeout=25, ok=False))


def test_busy_peer_is_not_taken_for_dead(on_nodes, tern):
    on_nodes(tern.program("nodes_silent_peer"), "busy", env=IMPATIENT)
