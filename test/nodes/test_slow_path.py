"""A job that cannot use a transport that it would prefer says so, once."""

import re

import pytest

NO_PORT = "OMPI_MCA_btl_tern_verbs_if_include=nosuch"
BETWEEN = r"from rank \d on node-[ab] to rank \d on node-[ab]"


def notices(output):
    return re.findall(r"^tern: (.*)", output, re.M)


def only_on(node, *variables):
    return [
        "sh",
        "-c",
        f'[ "$(uname -n)" != {node} ] || export {" ".join(variables)}; exec "$@"',
        "-",
    ]


def with_folder(folder):
    """Each rank sees it in sysfs, in place of all else in that part."""
    part = "/".join(folder.split("/")[:3])
    script = f'mount -t tmpfs none {part} && mkdir -p {folder} && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "-"]


@pytest.fixture
def exchange(on_nodes, tern):
    def run(*words, mca=None, **options):
        command = [*tern.mca_words(mca), *words, tern.program("cli_all_pairs")]
        return on_nodes(*command, layout=(2, 2), transports=None, **options)

    return run


def test_no_hardware_is_no_slow_path_and_verbose_shows_each_pair(exchange):
    output = exchange(mca={"pml_tern_slow_path": "error", "pml_tern_verbose": "1"})
    assert sorted(notices(output)) == [
        "node-a to node-a: shm",
        "node-a to node-b: tcp",
        "node-b to node-a: tcp",
        "node-b to node-b: shm",
    ]


def test_list_with_open_mpis_tcp_alone_is_no_slow_path(exchange):
    mca = {"btl": "tern_self,tern_shm,tcp", "pml_tern_slow_path": "error", "pml_tern_verbose": "1"}
    routes = sorted(line.split(": ")[1] for line in notices(exchange(mca=mca)))
    assert routes == ["ompi_tcp", "ompi_tcp", "shm", "shm"]


def test_open_mpis_tcp_in_place_of_terns(exchange, tern):
    if not tern.configured("MPI_VERSION").startswith("4."):
        pytest.skip("PMIx 5 waits for ever for the address of a BTL that a peer has not loaded")
    wrapper = only_on("node-b", "OMPI_MCA_btl=tern_self,tern_shm,tcp")
    (line,) = notices(exchange(*wrapper, mca={"btl": "tern_self,tern_shm,tern_tcp,tcp"}))
    assert re.match(f"ompi_tcp is used instead of tcp {BETWEEN}: node-b does not offer it", line)


def test_device_that_libibverbs_does_not_find(exchange):
    """ompi#5789, ompi#7784, ucx#10049"""
    (line,) = notices(exchange(*with_folder("/sys/class/infiniband/mlx5_0")))
    assert re.match(
        f"tcp is used instead of verbs {BETWEEN}: on node-[ab], the kernel has an", line
    )
    assert "Install the package ibverbs-providers" in line


def test_card_that_libfabric_does_not_offer(exchange):
    (line,) = notices(exchange(*with_folder("/sys/bus/pci/drivers/efa/0000:00:06.0")))
    assert re.match(f"tcp is used instead of ofi {BETWEEN}: on node-[ab], FI_PROVIDER or", line)


def test_fault_on_one_node(exchange):
    (line,) = notices(exchange(*only_on("node-b", NO_PORT)))
    assert "on node-b, btl_tern_verbs_if_include leaves no port. Name one" in line


@pytest.mark.parametrize(
    ("on_b", "cause"),
    [
        ("use=hardware", "node-b does not offer it. Run tern-info there"),
        ("use=always", "its provider does not reach other nodes"),
    ],
)
def test_transport_that_is_open_and_does_not_reach(exchange, on_b, cause):
    mca = {"btl_tern_ofi_use": "always", "btl_tern_ofi_if_include": "shm"}
    wrapper = [*only_on("node-b", f"OMPI_MCA_btl_tern_ofi_{on_b}"), "env", "FI_PROVIDER=shm"]
    (line,) = notices(exchange(*wrapper, mca=mca))
    assert re.match(f"tcp is used instead of ofi {BETWEEN}: {cause}", line)


def test_ranks_in_containers_of_their_own(exchange):
    (line,) = notices(exchange("unshare", "--ipc"))
    assert re.match(f"tcp is used instead of shm {BETWEEN}: they share no IPC namespace", line)


def test_refused_cma(exchange, tern):
    wrapper = [tern.program("cli_without_sharing"), "cma"]
    (line,) = notices(exchange(*wrapper, mca={"pml_tern_protocol": "get"}))
    assert re.match("large messages are copied twice.*: on node-[ab], cross-memory attach", line)
    mca = {"pml_tern_protocol": "get", "pml_tern_slow_path": "error"}
    assert "would take a slow path:\n\nlarge messages" in exchange(*wrapper, mca=mca, ok=False)


def test_error_stops_the_job_and_ignore_says_nothing(exchange):
    output = exchange("env", NO_PORT, mca={"pml_tern_slow_path": " Error "}, ok=False)
    assert output.count('pml_tern_slow_path is "error"') == 1
    assert re.search(f"tcp is used instead of verbs {BETWEEN}: .* leaves no port", output)
    assert notices(exchange("env", NO_PORT, mca={"pml_tern_slow_path": "ignore"})) == []


def test_launcher_without_a_name_service(exchange, tern):
    preload = f"LD_PRELOAD={tern.folder}/test/cli/.libs/no_name_service.so"
    (line,) = notices(exchange("env", NO_PORT, preload))
    assert "on node-a, btl_tern_verbs_if_include leaves no port" in line


def test_one_line_whatever_new_memory_holds(exchange):
    """Open MPI 4.1's nonblocking lookup answers with a status from such memory."""
    dirty = "GLIBC_TUNABLES=glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"
    assert len(notices(exchange("env", dirty, "unshare", "--ipc"))) == 1


def test_one_line_though_a_rank_stalls_while_they_agree(exchange, tern):
    late = ["env", "LATE_SECONDS=1", *only_on("node-b", "LATE_SECONDS=3")]
    preload = f"LD_PRELOAD={tern.folder}/test/cli/.libs/late_publisher.so"
    assert len(notices(exchange(*late, "unshare", "--ipc", "env", preload))) == 1


def test_under_ob1(exchange):
    (line,) = notices(exchange("env", NO_PORT, "OMPI_MCA_pml=ob1"))
    assert re.match(
        "verbs is not used: on node-[ab], btl_tern_verbs_if_include leaves no port", line
    )


def test_nodes_that_have_opened_different_providers(exchange, tern):
    stand_in = [f"LD_PRELOAD={tern.folder}/test/ofi/.libs/strict.so", "STRICT_profile=psm2,opx"]
    wrapper = [*only_on("node-b", "STRICT_failing=psm2"), "env", *stand_in]
    (line,) = notices(exchange(*wrapper, "OMPI_MCA_btl_tern_ofi_if_include="))
    assert re.match(f"tcp is used instead of ofi {BETWEEN}: they have different providers", line)


@pytest.mark.parametrize("has_name_service", [True, False])
def test_old_list_of_btls(exchange, tern, has_name_service):
    preload = "" if has_name_service else f"{tern.folder}/test/cli/.libs/no_name_service.so"
    (line,) = notices(exchange("env", f"LD_PRELOAD={preload}", mca={"btl": "self,vader,tcp"}))
    assert re.match('(vader|sm) is used instead of shm, because btl is "self,vader,tcp"', line)
