"""Short messages in a burst share packets on a network, and none is left behind."""

import pytest

BURST = 2000
RXM = {"FI_PROVIDER": "tcp;ofi_rxm"}
NETWORKS = pytest.mark.parametrize("btl", ["tern_ofi", "tcp"], ids=["ofi", "ompi_tcp"])


def over(btl):
    return {"btl": f"tern_self,{btl}"}


@NETWORKS
def test_burst_shares_packets(run, each_build, btl):
    outcome = run(each_build, "bursts", "mixed_burst", mca=over(btl), env=RXM)
    shared = outcome["coalesced_messages"]
    assert shared > 0
    if btl == "tern_ofi":
        # Communicators and barriers take some packets too.
        assert outcome["btl_tern_ofi_packets"] < BURST - shared // 2 + 100


def test_limit_of_zero_switches_it_off(run, tern):
    mca = over("tern_ofi") | {"pml_tern_coalesce_limit": 0}
    outcome = run(tern, "bursts", "mixed_burst", mca=mca, env=RXM)
    assert outcome["coalesced_messages"] == 0
    assert outcome["btl_tern_ofi_packets"] >= BURST


def test_batches_under_reordering_and_scarcity(run, tern):
    chaos = {"reorder": 8, "scarcity": 30}
    outcome = run(tern, "bursts", "mixed_burst", chaos=chaos, mca={"pml_tern_coalesce_limit": 256})
    assert outcome["coalesced_messages"] > 0
    assert outcome["out_of_order"] > 0


@NETWORKS
@pytest.mark.usefixtures("without_progress_thread")
def test_waited_message_arrives_with_no_further_call(run, tern, btl, tmp_path):
    outcome = run(tern, "bursts", "silent_sender", mca=over(btl), env=RXM, cwd=tmp_path)
    assert outcome["coalesced_messages"] > 0


@NETWORKS
@pytest.mark.usefixtures("without_progress_thread")
def test_call_that_returns_at_once_sends_what_is_held(run, tern, btl, tmp_path):
    outcome = run(tern, "bursts", "quick_calls", mca=over(btl), env=RXM, cwd=tmp_path)
    assert outcome["coalesced_messages"] > 0
