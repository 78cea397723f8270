"""How shm shares out its rings and its memory."""

import pytest


def test_only_ring_moves_to_each_newly_busy_sender(run, each_build):
    outcome = run(each_build, "node", "changing_senders", ranks=4, mca={"btl_tern_shm_rings": 1})
    assert outcome["rings_of_rank_0"] >= 6


def test_order_is_kept_without_rings(run, tern):
    outcome = run(tern, "node", "changing_senders", ranks=4, mca={"btl_tern_shm_rings": 0})
    assert outcome["rings_opened"] == 0


@pytest.mark.parametrize("env", [{}, {"THREADS": "1"}], ids=["single", "threads"])
def test_receive_without_a_request_keeps_the_order(run, each_build, env):
    assert run(each_build, "shortcut", "in_every_order", env=env)["taken_packets"] > 100


@pytest.mark.parametrize("protocol", ["auto", "copy", "put"])
@pytest.mark.usefixtures("without_progress_thread")
def test_completed_send_arrives_while_its_sender_sleeps(run, tern, protocol):
    run(tern, "sleepers", "sleeping_sender", mca={"pml_tern_protocol": protocol})


def test_memory_of_128_ranks(run, tern):
    outcome = run(tern, "node", "all_to_all", ranks=128, timeout=240)
    assert 0 < outcome["largest_segment"] < 8 << 20
    assert 0 < outcome["largest_share"] < 8 << 20
    # A ring for each pair would make 127 a rank. There are 16, which may change hands.
    assert 0 < outcome["rings_opened"] <= 128 * 64


@pytest.mark.parametrize("streaming", ["always", "never"])
@pytest.mark.parametrize(
    "cases", [["mixed_sizes", "odd_kilobytes"], ["columns"]], ids=["bytes", "columns"]
)
def test_streaming_at_odd_sizes(run, tern, streaming, cases):
    if tern.configured("host_cpu") != "x86_64":
        pytest.skip("only x86-64 has streaming stores")
    mca = {"btl_tern_shm_streaming": streaming}
    outcome = run(tern, "traffic", *cases, mca=mca)
    assert (outcome["streamed_packets"] > 0) == (streaming == "always")


@pytest.mark.parametrize(
    "spoil",
    ["true", "! head -c 2m /dev/zero >/dev/shm/full", "mount -o remount,ro /dev/shm"],
    ids=["small", "full", "read_only"],
)
def test_without_room_in_dev_shm(tern, spoil):
    """libfabric#9422, ompi#12784, mpich#4631"""
    script = f'mount -t tmpfs -o size=1m none /dev/shm && {spoil} && exec "$@"'
    job = [tern.tern_run, "-np", 4, tern.program("traffic"), "single"]
    env = {"MOVED_COUNTERS": "btl_tern_shm_packets", "TRAFFIC_ROUNDS": "5"}
    tern.run(["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *job], env=env)
