"""Runs the programs of this directory over tern's tcp, on nodes that are made of namespaces."""

import re
import runpy
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

NODES = runpy.run_path(str(Path(__file__).parent.parent / "nodes/conftest.py"))
namespaces, on_nodes = NODES["namespaces"], NODES["on_nodes"]


@dataclass
class Outcome:
    """`outcome["writes"]` is that tally's sum over the ranks."""

    output: str
    folder: Path

    def __getitem__(self, name):
        found = re.search(rf"^tally {name} (\d+)$", self.output, re.M)
        assert found, f"no tally of {name}:\n{self.output}"
        return int(found[1])

    def bytes_sent(self, interface):
        """By node-a, as its kernel has counted them."""
        line = re.search(rf"\b{interface}:(.*)", (self.folder / "interfaces").read_text())
        return int(line[1].split()[8])

    def expect_words(self, *words):
        for word in words:
            assert word in self.output, self.output

    def expect_both_named(self, *addresses):
        """The job has ended with a message about ranks 0 and 1."""
        for place in "ank 0 on node-a", "ank 1 on node-b":
            assert place in self.output, self.output
        self.expect_words(*addresses)


@pytest.fixture
def job(on_nodes, tern, tmp_path):
    def run(program, *cases, mca=None, on_start="", on_ready="", before=(), env=None, **options):
        """Every node runs `on_start` first, node-b runs `on_ready` when the program asks for it,
        and `before` is the words between tern-run's own and the program."""
        settings = {f"OMPI_MCA_{name}": str(value) for name, value in (mca or {}).items()}
        settings |= {"ON_START": on_start, "ON_READY": on_ready} | (env or {})
        path = options.get("build", tern).program(f"tcp_{program}")
        command = [*before, path, *cases]
        outcome = Outcome(
            on_nodes(*command, transports="self,tcp", env=settings, **options), tmp_path
        )
        if options.get("ok", True):
            assert outcome["packets"] > 0
        else:
            assert not re.search(r": rank \d+: expected|Sanitizer|Segmentation", outcome.output)
        return outcome

    return run


@pytest.fixture(scope="session")
def firewall(namespaces):
    """Makes the command that gives a node a rule of nftables."""

    def command(rule, chain="filter hook input"):
        return f"nft 'table inet test {{ chain test {{ type {chain} priority 0; {rule}; }}; }}'"

    trial = command("tcp dport 1 reject with tcp reset")
    words = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", trial]
    done = subprocess.run(words, capture_output=True, text=True, timeout=30, check=False)
    if done.returncode:
        pytest.skip(f"cannot use nftables in a namespace: {done.stderr.strip()}")
    return command


@pytest.fixture(scope="session")
def ipv6():
    """The command that gives rail1 an IPv6 address."""
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("this kernel has no IPv6")
    return "ip address add 2001:db8::$NODE/64 dev rail1 nodad"
