"""The transports on which the MPI tests run."""

from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Link:
    name: str
    transports: str
    pair: int  # ranks in a job of one sender and one receiver
    packets: str | None  # the counter of the packets that it carries
    has_get: bool

    def run(self, build, program, *cases, **options):
        options = {"ranks": self.pair, "timeout": 60} | options
        return build.job(program, *cases, transports=self.transports, **options)


LINKS = [
    Link("self", "self", 1, "btl_tern_self_packets", has_get=True),
    Link("shm", "self,shm", 2, "btl_tern_shm_packets", has_get=True),
    Link("tcp", "self,tcp", 2, None, has_get=False),
]


@pytest.fixture(params=LINKS, ids=lambda link: link.name)
def link(request):
    return request.param


@pytest.fixture(params=[link for link in LINKS if link.pair > 1], ids=lambda link: link.name)
def network(request):
    """A link that joins different ranks."""
    return request.param
