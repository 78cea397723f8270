"""Each size takes the protocol that the parameters give it, and arrives whole."""

from collections import defaultdict
from pathlib import Path

import pytest

MESSAGES = 10  # of each size, as in protocols.c
EAGER, MEDIUM, ZERO_COPY, FRAGMENT, RUNT = 1000, 20000, 100000, 4001, 9000
PINNED = {
    "pml_tern_unexpected_limit": 128,
    "pml_tern_eager_limit": EAGER,
    "pml_tern_medium_limit": MEDIUM,
    "pml_tern_zero_copy_from": ZERO_COPY,
    "pml_tern_fragment_size": FRAGMENT,
    "pml_tern_coalesce_limit": 0,
    "pml_tern_unexpected_budget": "64m",  # Above it, a medium message would go as an envelope.
}
KINDS = ["eager", "medium", "rendezvous"]
COUNTERS = [f"{kind}_messages" for kind in KINDS] + ["copied_bytes", "put_bytes", "got_bytes"]
COUNTERS += ["runt_messages", "notified_writes"]


def around(*limits):
    return [limit + step for limit in limits for step in (-1, 0, 1)]


def need_zero_copy(request, link):
    if link.packets == "btl_tern_shm_packets":
        request.getfixturevalue("cma_allowed")


def check_protocols(tern, link, mca, sizes, protocol_of):
    names = [f"pml_tern_{name}" for name in COUNTERS] + ([link.packets] if link.packets else [])
    env = {"COUNTERS": " ".join(names), "SIZES": " ".join(map(str, sizes))}
    env["STRICT_devices"] = "card0"  # On several rails, a long message is a put for each.
    counted = defaultdict(dict)
    for line in link.run(tern, "protocols", mca=mca, env=env).splitlines():
        if line.startswith("counted "):
            _, side, size, arrival, *values = line.split()
            counted[int(size), arrival][side] = dict(
                zip([*COUNTERS, "packets"], map(int, values), strict=False)
            )
    assert len(counted) == 2 * len(sizes)

    for (size, arrival), sides in counted.items():
        protocol, sender, receiver = protocol_of(size), sides["sender"], sides["receiver"]
        context = f"{protocol}, {size} bytes, arrival {arrival}: {sides}"
        kind = protocol if protocol in KINDS else "rendezvous"
        for other in KINDS:
            assert sender[f"{other}_messages"] == MESSAGES * (other == kind), context
        assert sender["runt_messages"] == MESSAGES * (protocol == "runt"), context
        if (link.provider or link.name == "tcp") and protocol in ("put", "get", "runt"):
            assert sender["notified_writes"] == MESSAGES * (protocol == "put" and link.notifies), (
                context
            )
        moved = {
            "copy": sender["copied_bytes"],
            "put": sender["put_bytes"],
            "get": receiver["got_bytes"],
        }
        ways = {way for way, count in moved.items() if count}
        if protocol == "zero copy":
            assert ways and "copy" not in ways, context
        else:
            mixed = {"split": {"get", "put"}, "runt": {"get"}}
            assert ways == mixed.get(protocol, {protocol} & set(moved)), context
        if kind == "rendezvous":
            eager_part = RUNT if protocol == "runt" else EAGER
            assert size - eager_part <= sum(moved.values()) / MESSAGES <= size, context
        if link.packets:
            least = size // FRAGMENT if protocol in ("medium", "copy") else 0
            assert receiver["packets"] >= MESSAGES * max(least, 1), context


def test_thresholds(request, tern, link):
    need_zero_copy(request, link)

    def protocol_of(size):
        if size <= MEDIUM:
            return "eager" if size <= EAGER else "medium"
        return "copy" if size < ZERO_COPY else "zero copy"

    sizes = [0, *around(128, EAGER, FRAGMENT, MEDIUM, EAGER + 6 * FRAGMENT, ZERO_COPY)]
    check_protocols(tern, link, PINNED, sizes, protocol_of)


@pytest.mark.parametrize("protocol", ["medium", "copy", "get", "put", "split", "runt"])
def test_forced_protocol(request, tern, link, protocol):
    if protocol not in ("medium", "copy"):
        need_zero_copy(request, link)

    def protocol_of(size):
        if size <= EAGER:
            return "eager"
        if not link.has_get:
            return {"get": "copy", "runt": "copy", "split": "put"}.get(protocol, protocol)
        return "get" if protocol == "split" and size < 8192 else protocol  # a page for each side

    sizes = [*around(EAGER, 8192), 1000003]
    mca = PINNED | {"pml_tern_protocol": protocol, "pml_tern_runt_size": RUNT}
    check_protocols(tern, link, mca, sizes, protocol_of)


def test_default_thresholds(tern, link):
    link.run(tern, "sizes", "small", "powers")


def test_large_messages_without_cma(tern):
    """ompi#6258, ompi#6568"""
    tern.job("sizes", "powers", "many_at_once", mca={"btl_tern_shm_cma": "false"})


def test_many_large_messages_at_once(tern, network):
    network.run(tern, "sizes", "many_at_once")


def need_memory(gib):
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    available = int(fields["MemAvailable"].split()[0]) << 10
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and limit.read_text().strip().isdigit():
        available = min(available, int(limit.read_text()))
    if available < gib << 30:
        pytest.skip(f"needs {gib} GiB of free memory")


def test_above_2_gib_in_one_get(tern):
    """ompi#4829: one CMA call moves less than this."""
    need_memory(5)
    tern.job("sizes", "above_2_gib", mca={"pml_tern_protocol": "get"})


@pytest.mark.huge
@pytest.mark.exhaustive
def test_above_4_gib(tern, network):
    """ompi#7058, ompi#1174"""
    need_memory(10)
    network.run(tern, "sizes", "above_4_gib", timeout=240)
