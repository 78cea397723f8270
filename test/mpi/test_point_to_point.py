"""Send modes, matching, datatypes and truncation between one sender and one receiver."""

import pytest

# Small limits, so that the programs' sizes reach the forced protocol, and an odd fragment size.
SMALL = {"pml_tern_eager_limit": 150, "pml_tern_fragment_size": 1021}
SETTINGS = {"default": {}} | {
    protocol: SMALL | {"pml_tern_protocol": protocol}
    for protocol in ("medium", "copy", "get", "put", "split", "runt")
}


def settings(*names):
    return pytest.mark.parametrize("mca", [SETTINGS[name] for name in names], ids=names)


@settings(*SETTINGS)
def test_send_modes(tern, link, mca):
    link.run(tern, "modes", mca=mca)


@settings(*SETTINGS)
def test_truncation(tern, link, mca):
    """ompi PR 3260, libfabric#8274, mpi4py#591"""
    link.run(tern, "truncation", mca=mca)


@settings("default", "medium", "copy", "put", "split", "runt")
def test_datatypes(tern, link, mca):
    """ompi#8442, ompi#5540, ucx#5168"""
    link.run(tern, "datatypes", mca=mca)


@settings("default", "medium", "copy")
def test_random_datatypes(tern, link, mca):
    link.run(tern, "random_types", mca=mca)


@settings("default", "medium", "split")
def test_probes_and_wildcards(tern, link, mca):
    """ucx#944: probing alone drives progress."""
    link.run(tern, "matching", "probes", "wildcards", "picks_by_tag", mca=mca)


def test_cancelled_receive(tern, link):
    """ompi#9626: the message goes to the next receive."""
    link.run(tern, "matching", "cancel")


def test_largest_tag(tern, link):
    """ompi#6940"""
    link.run(tern, "matching", "largest_tag")


def test_communicator_assertions(tern, link):
    link.run(tern, "matching", "assertions")


def test_order_across_sequence_wrap(tern, link):
    """ompi#4795"""
    link.run(tern, "matching", "numbered")
