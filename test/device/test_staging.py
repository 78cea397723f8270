"""The pool of pinned memory, the progress thread, and the cache of host pages."""

import pytest


@pytest.mark.parametrize(
    "btl", ["self,tcp", "tern_self,tern_shm", "tern_self,tern_tcp"], ids=["stock", "shm", "tcp"]
)
def test_ob1(node, btl):
    """With its own BTLs, this shows that the stand-in and the tests' component are faithful."""
    mca = {"pml": "ob1", "btl": btl}
    node.build.plain_job("device_staging", "ping_pong", mca=mca, env=node.environment())


@pytest.mark.usefixtures("stand_in")
def test_stand_in_memory_faults(node):
    node.job("staging", "memory_is_out_of_reach")


@pytest.mark.parametrize("link", ["shm", "tcp", "ofi"])
def test_long_messages_are_pipelined(node, link):
    node.job("staging", "pipelined", link=link)


@pytest.mark.parametrize("link", ["shm", "tcp", "ofi"])
def test_more_messages_than_chunks(node, link):
    node.job("staging", "all_at_once", link=link, ranks=4, mca={"pml_tern_staging_chunks": 1})


def test_absent_receiver_holds_up_no_other(node, tmp_path):
    mca = {"pml_tern_staging_chunks": 2, "pml_tern_progress_thread": "off"}
    node.job("staging", "absent_receiver", ranks=3, mca=mca, env={"MARK": str(tmp_path / "mark")})


@pytest.mark.parametrize("link", ["shm", "tcp", "ofi"])
def test_progress_thread(node, link):
    node.job("staging", "sender_away", "receiver_away", link=link)


def test_thread_without_context(node):
    node.job("staging", "thread_without_context")


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize("link", ["shm", "tcp", "ofi", "ompi_tcp"])
def test_host_buffers_are_asked_about_once(node, link):
    env = {"HOST_ASKS_ITSELF": "1"} if node.is_open_mpi_4 else {}
    assert node.job("memtypes", "host_only", link=link, env=env, moved=["memtype_queries"]) == ""


@pytest.mark.usefixtures("stand_in")
def test_cache_can_be_switched_off(node):
    node.job("memtypes", "without_cache", mca={"pml_tern_memtype_cache": "off"})


@pytest.mark.usefixtures("stand_in")
def test_no_cache_under_a_sanitizer(node):
    library = node.build.run(["gcc", "-print-file-name=libasan.so"]).strip()
    if "/" not in library:
        pytest.skip("needs GCC's AddressSanitizer")
    program = node.build.program("device_memtypes")
    words = [node.build.tern_run, "-np", 2, "env", f"LD_PRELOAD={library}", program]
    node.build.run([*words, "without_cache"], env=node.environment())


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize("link", ["shm", "ofi"])
def test_same_address_for_host_and_device(node, link):
    node.job("memtypes", "same_address", link=link)


def test_windows_and_sessions_in_host_memory(node):
    """A second session may find the host's memory hooks gone."""
    node.build.job("windows", "all_to_all", "many_regions", env=node.environment())
    if not node.is_open_mpi_4:
        node.build.job("sessions", "repeated", env=node.environment())
