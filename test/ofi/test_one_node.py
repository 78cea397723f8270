"""ofi on one node: the choice of a provider, ranks that differ, and scarce resources."""

import re

import pytest

RXM = {"FI_PROVIDER": "tcp;ofi_rxm"}
OFI = {"btl": "tern_self,tern_ofi"}
CASES = ["open_tallies", "ten_mebibytes", "print_tallies"]


def unlike_ranks(tern, variable, values, **options):
    rank = [
        *tern.by_rank({variable: value} for value in values),
        tern.program("fault_traffic"),
        *CASES,
    ]
    command = [tern.tern_run, "--transports", "self,ofi", "--mca", "pml_tern_protocol", "put"]
    return tern.run([*command, "-np", 2, *rank], env=RXM, timeout=60, **options)


def tally(output, name):
    return int(re.search(rf"tally {name} (\d+)", output)[1])


@pytest.mark.parametrize(
    ("variable", "value", "env"),
    [
        ("FI_PROVIDER", "pigeon", {}),
        ("OMPI_MCA_btl_tern_ofi_provider_include", "pigeon", {}),
        ("OMPI_MCA_btl_tern_ofi_provider_exclude", "TCP", RXM),
    ],
)
def test_missing_provider_is_named_with_those_that_exist(run, tern, variable, value, env):
    output = run(tern, "traffic", mca=OFI, env=env | {variable: value}, ok=False).output
    assert re.search(rf'{variable.removeprefix("OMPI_MCA_")}: +"{value}"', output, re.I)
    providers = re.search("Providers in this libfabric: (.*)", output)[1].split(",")
    assert {"tcp", "udp"} <= set(providers)


@pytest.mark.parametrize(
    "env",
    [{"FI_PROVIDER": "TCP;Ofi_Rxm"}, {"OMPI_MCA_btl_tern_ofi_provider_include": " Pigeon, TCP "}],
    ids=["FI_PROVIDER", "include"],
)
def test_provider_in_any_letter_case(run, tern, env):
    assert run(tern, "traffic", mca=OFI, env=env)["btl_tern_ofi_packets"] > 0


def test_ranks_with_different_providers(tern):
    output = unlike_ranks(tern, "FI_PROVIDER", ["tcp;ofi_rxm", "udp;ofi_rxd"], ok=False)
    assert re.search(r"Rank 0 on \S+: provider tcp;ofi_rxm", output)
    assert re.search(r"Rank 1 on \S+: provider udp;ofi_rxd", output)


@pytest.mark.parametrize(("transports", "loaded"), [(None, False), ("self,ofi", True)])
def test_libfabric_is_loaded_on_one_node_only_on_request(tern, transports, loaded):
    output = tern.job("fault_mappings", transports=transports, env=RXM, timeout=60)
    assert "/mca_btl_tern_self.so" in output
    if "libfabric" in tern.run(["ldd", tern.program("fault_mappings")]):
        pytest.skip("this Open MPI's own library is linked to libfabric")
    assert ("/libfabric.so" in output) == loaded


@pytest.mark.parametrize("switches", [(1, 1), (1, 0), (0, 1)], ids=str)
def test_write_is_notified_only_if_both_ranks_agree(tern, switches):
    output = unlike_ranks(tern, "OMPI_MCA_btl_tern_ofi_notified_write", switches)
    assert tally(output, "pml_tern_put_bytes") > 9 << 20
    notified = tally(output, "pml_tern_notified_writes")
    assert notified == tally(output, "btl_tern_ofi_notifications")
    assert (notified > 0) == all(switches)


@pytest.mark.parametrize(("budget", "runts"), [("0", 0), ("40k", 3), ("1m", 40)])
def test_runts_stay_within_their_budget(run, tern, budget, runts):
    """No receive is posted before all 40 sends are, so no runt returns its share in between."""
    mca = {"pml_tern_protocol": "runt", "pml_tern_runt_size": "16k", "pml_tern_runt_budget": budget}
    outcome = run(tern, "traffic", "many_long_ones", mca=OFI | mca, env=RXM)
    assert (outcome["rendezvous_messages"], outcome["runt_messages"]) == (40, runts)
    assert outcome["got_bytes"] > 0


@pytest.mark.parametrize("protocol", ["auto", "copy", "runt"])
def test_one_operation_at_a_time_in_both_directions(tern, protocol):
    mca = {"btl_tern_ofi_operations": 1, "pml_tern_protocol": protocol}
    tern.job("traffic", "single", transports="self,ofi", mca=mca, env=RXM, timeout=60)


def test_packets_of_another_job_are_turned_away(tern):
    tern.job("ofi_stranger", transports="self,ofi", env=RXM, timeout=30)
