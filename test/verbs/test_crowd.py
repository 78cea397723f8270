"""verbs' real code as one rank of a very large job, on a modelled card. crowd.c has the traffic."""

import re

import pytest


def needs(build, ranks):
    if not build.program("verbs_crowd").exists():
        pytest.skip("built without verbs")
    on_ob1 = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    output = build.run([build.program("verbs_crowd"), ranks], env=on_ob1, timeout=300)
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", output, re.M)}


def test_100_000_ranks(tern):
    needed = needs(tern, 100_000)
    assert needed["queue_pairs_on_card"] <= 131_072 and not needed["refused_queue_pairs"], needed
    assert 16 << 10 < needed["kibibytes"] <= 64 << 10, needed
    assert needed["closed_connections"] and needed["resent_datagrams"], needed


def test_sanitized(sanitized):
    assert needs(sanitized, 3000)["closed_connections"]
