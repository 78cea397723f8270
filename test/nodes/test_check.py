"""tern-check on sound nodes, and on nodes with the faults that it is there to find."""

import re
import shutil
import subprocess
from typing import NamedTuple

import pytest

A, B, C = (f"node-{name} (rank {rank})" for rank, name in enumerate("abc"))
CALLS = ["put", "get", "accumulate", "fetch-and-op", "compare-and-swap"]
MESSAGES = ["eager", "medium", "rendezvous", "strided", "synchronous", "unexpected", "exchange"]


class Row(NamedTuple):
    transport: str
    rails: int
    latency: float
    there: int
    back: int
    marks: str


def table(output):
    row = r"^node-(.) +node-(.) +(\S+) +(\d) +([\d.]+) +(\d+) +(\d+)(?:  <- )?(.*)"
    return {
        a + b: Row(transport, int(rails), float(latency), int(there), int(back), marks)
        for a, b, transport, rails, latency, there, back, marks in re.findall(row, output, re.M)
    }


def wrong_bytes(output):
    """The place of each, by sender, receiver and check."""
    line = r'^WRONG BYTE from (.*) to (.*) in the check "(.*)": offset (.*) bytes is 0x.., not 0x'
    return {found[:3]: found[3] for found in re.findall(line, output, re.M)}


def under_both(*calls):
    return [f"{call} under {kind}" for call in calls for kind in ("fence", "lock")]


@pytest.fixture
def check(on_nodes, tern, tmp_path):
    def run(*arguments, nodes=2, last=None, env=None, transports="self,tcp", **options):
        """The last node runs the shell command `last` before its rank begins."""
        names = [f"node-{name}" for name in "abc"[:nodes]]
        (tmp_path / "hostfile").write_text("".join(f"{name} slots=4\n" for name in names))
        program = ["tern-check"]
        if last:
            script = f'[ "$(uname -n)" != {names[-1]} ] || {{ {last}; }} || exit; exec "$@"'
            program = ["sh", "-c", script, "-", tern.tern_run.with_name("tern-check")]
        settings = {
            "NODES": str(nodes),
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "OMPI_MCA_mpi_yield_when_idle": "1",
        }
        command = ["--hostfile", "hostfile", "-N", 1, *program, *arguments]
        env = settings | (env or {})
        return on_nodes(*command, layout=(), transports=transports, env=env, **options)

    return run


@pytest.fixture
def faults(tern):
    library = tern.folder / "test/nodes/.libs/faulty_node.so"
    return lambda names: f'export LD_PRELOAD="{library}" FAULTS={names}'


@pytest.fixture(scope="module")
def shaped(namespaces):
    """A token bucket limits what leaves on the link, and drops each packet above its burst."""
    tc = shutil.which("tc", path="/usr/sbin:/usr/bin:/sbin:/bin") or "tc"

    def command(burst, link="rail1"):
        return f"{tc} qdisc add dev {link} root tbf rate 100mbit burst {burst} limit 1m"

    trial = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", command("64k", "lo")]
    result = subprocess.run(trial, capture_output=True, text=True, timeout=30, check=False)
    if result.returncode:
        pytest.skip(f"cannot slow a link with tc's token bucket: {result.stderr.strip()}")
    return command


@pytest.mark.parametrize(("transports", "name"), [(None, "tcp"), ("ompi_tcp", "ompi_tcp")])
def test_three_nodes_over_tcp(check, transports, name):
    output = check(nodes=3, transports=transports)
    assert output.startswith("Checking 3 nodes: every pair, in 3 rounds.\n")
    rows = table(output)
    assert {pair: row[:2] for pair, row in rows.items()} == dict.fromkeys(
        ["ab", "ac", "bc"], (name, 1)
    )
    assert all(0.5 < row.latency < 1e5 and min(row.there, row.back) > 0 for row in rows.values())
    assert "Protocols that ran: eager, medium, rendezvous by copy, rendezvous by put." in output
    assert "Passed: every byte was right in 3 pairs" in output


def test_two_rails_of_ofi_both_carry_data(check, tmp_path):
    output = check(transports="self,ofi", rails="rail0,rail1")
    assert table(output)["ab"][:2] == ("ofi", 2)
    assert "Protocols that ran: eager, medium, rendezvous by copy, rendezvous by put." in output
    for rail in "rail0", "rail1":
        counts = re.search(rf"{rail}:(.*)", (tmp_path / "interfaces").read_text())[1].split()
        assert min(int(counts[0]), int(counts[8])) > 4 << 20


def test_node_on_another_transport(check):
    env = {"OMPI_MCA_btl_tern_ofi_use": "always", "OMPI_MCA_pml_tern_protocol": "get"}
    last = "export OMPI_MCA_btl_tern_ofi_use=hardware"
    output = check(nodes=3, transports=None, last=last, env=env)
    rows = table(output)
    assert [row.transport for row in rows.values()] == ["ofi", "tcp", "tcp"]
    assert "rendezvous by get" in output
    # Either may be the quicker here.
    norm = re.search(r"The norm is (\w+)", output)[1]
    assert all(("other transport" in row.marks) == (row.transport != norm) for row in rows.values())


def test_node_with_one_slow_rail_is_named(check, shaped):
    last = f"{shaped('64k', 'rail0')} && export OMPI_MCA_btl_tern_ofi_if_include=rail0"
    output = check(nodes=3, transports="self,ofi", rails="rail0,rail1", last=last)
    rows = table(output)
    assert rows["ab"].rails == 2 and not re.search("rails|bandwidth", rows["ab"].marks)
    for row in rows["ac"], rows["bc"]:
        assert row.rails == 1 and re.fullmatch("fewer rails, .*low bandwidth", row.marks)
        assert row.back <= 13 < row.there, "100 Mbit/s, in one direction only"
    assert "Look at node-c: 2 of its 2 pairs are marked." in output


@pytest.mark.parametrize("transports", ["tcp", "ompi_tcp"])
def test_one_bit_flipped_beneath_tern(check, faults, transports):
    output = check(nodes=3, last=faults("wire"), transports=transports, ok=False)
    ((sender, receiver, name),) = wrong_bytes(output)
    assert sender in (A, B) and (receiver, name) == (C, "rendezvous")
    wrong = [pair for pair, row in table(output).items() if "WRONG BYTES" in row.marks]
    assert wrong == ["ac" if sender == A else "bc"]
    assert "FAILED: wrong bytes in 1 of 3 pairs." in output and "Passed" not in output


def test_every_check_finds_a_wrong_byte(check, faults):
    found = wrong_bytes(check(last=faults("calls"), transports="self,ofi", ok=False))
    pushed = [*MESSAGES, *under_both(*CALLS[:1], *CALLS[2:]), "latency", "bandwidth"]
    expected = {(B, A, name) for name in pushed} | {(A, B, name) for name in under_both("get")}
    assert set(found) == expected
    assert {place.split(" of ")[0] for place in found.values()} == {"5"}


def test_bytes_beyond_the_end_and_lost_results(check, faults):
    found = wrong_bytes(check(last=faults("overrun,lost-results"), ok=False))
    assert found == {
        **{(B, A, name): "1 outside the 1" for name in under_both("put")},
        **{(A, B, name): "1 outside the 1" for name in under_both("get")},
        **{(A, B, name): "0 of 8" for name in under_both("fetch-and-op", "compare-and-swap")},
    }


def test_error_names_the_check_and_keeps_an_earlier_wrong_byte(check, faults):
    output = check(last=faults("calls,long-message"), ok=False)
    assert wrong_bytes(output) == {(B, A, "eager"): "5 of 7"}
    place = f'{A} and {B} are in the check "synchronous"'
    assert f"{place}, and MPI has returned MPI_ERR_TRUNCATE" in output


def hangs(output):
    line = r'^tern-check: FAILED: (.*) and (.*) are (?:in the check ")?(.*?)"?, with no end after'
    return {(*sorted(found[:2]), found[2]) for found in re.findall(line, output, re.M)}


def test_link_that_loses_long_packets_names_the_pair_and_no_bystander(check, shaped):
    output = check("--timeout", 4, nodes=3, last=shaped(1400), ok=False)
    assert hangs(output) == {(B, C, "eager")}


def test_dead_link_is_named_before_any_round(check, shaped):
    output = check("--timeout", "1s", last=shaped(20), ok=False)
    assert hangs(output) == {(A, B, "connect")}
