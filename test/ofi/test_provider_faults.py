"""Faults of libfabric's own, each with the way in which btl/ofi avoids it."""

import pytest


@pytest.mark.parametrize(
    ("provider", "case", "fault"),
    [
        ("shm", "option_before_enable", "a crash"),
        ("shm", "no_room_to_receive", "no room for the receive that would make room"),
        ("udp;ofi_rxd", "injected_completion", "a completion without its context"),
        ("tcp;ofi_rxm", "early_release", "a buffer released while a packet is still arriving"),
    ],
)
def test_fault_and_way_around(tern, provider, case, fault):
    program = tern.program("provider_faults")
    if not program.exists():
        pytest.skip("built without libfabric")

    def verdict(way):
        return tern.run([program, case, way], env={"FI_PROVIDER": provider}, timeout=30).strip()

    assert verdict("avoiding") == "sound"
    plain = verdict("plain")
    if plain == "sound":
        pytest.skip(f"this libfabric's {provider} no longer has the fault")
    assert plain == f"fault: {fault}"
