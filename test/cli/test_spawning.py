"""tern-run keeps Open MPI 4.1's mpirun off epoll, with which PMIx can miss a spawned rank."""

import pytest

SHOW_PARENTS_FILES = ["sh", "-c", "readlink /proc/$PPID/fd/* || true"]


@pytest.fixture
def tern(tern):
    if "Open MPI 4.1" not in tern.run([tern.tern_run, "--version"]):
        pytest.skip("Open MPI 5.0 needs epoll")
    return tern


@pytest.mark.parametrize(
    ("words", "env", "uses_epoll"),
    [
        ([], {}, False),
        (["--mca", "opal_event_include", "epoll"], {}, True),
        ([], {"OMPI_MCA_opal_event_include": "epoll"}, True),
    ],
    ids=["unset", "command_line", "environment"],
)
def test_mpirun_uses_epoll_only_if_asked(tern, words, env, uses_epoll):
    output = tern.run([tern.tern_run, "-np", 1, *words, *SHOW_PARENTS_FILES], env=env)
    assert "socket:" in output
    assert ("eventpoll" in output) == uses_epoll


def test_a_rank_starts_though_its_wrapper_asks_for_epoll(tern):
    wrapper = ["env", "OMPI_MCA_opal_event_include=epoll"]
    program = [tern.program("fault_traffic"), "open_tallies", "mixed_sizes", "print_tallies"]
    assert "tally pml_tern_" in tern.run([tern.tern_run, "-np", 2, *wrapper, *program])
