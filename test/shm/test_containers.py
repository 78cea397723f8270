"""Ranks in namespaces of their own, under tight limits, and in processes that load tern late."""

import pytest

ROOT = ["unshare", "--map-root-user"]
ON_SHM = {"MOVED_COUNTERS": "btl_tern_shm_packets"}
HIDE_PROC = ["sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]


@pytest.mark.parametrize("has_proc", [True, False], ids=["proc", "no_proc"])
@pytest.mark.parametrize("kinds", ["--pid", "--ipc", "--pid --ipc"])
def test_each_rank_in_namespaces_of_its_own(tern, kinds, has_proc):
    wrapper = ["unshare", "--mount", "--fork", *kinds.split()]
    wrapper += ["--mount-proc"] * ("pid" in kinds) if has_proc else HIDE_PROC
    job = [*ROOT, tern.tern_run, "-np", 2, *wrapper, tern.program("fault_exchange")]
    tern.run(job, env={} if "ipc" in kinds else ON_SHM, timeout=60)


@pytest.mark.parametrize(("limit", "value"), [("shmmax", 1 << 20), ("shmmni", 1), ("shmall", 256)])
def test_tight_limits_on_system_v_memory(tern, limit, value):
    script = (
        f"mount -t tmpfs none /dev/shm && echo {value} >/proc/sys/kernel/{limit} && "
        '"$@" && echo "left: [$(ls /dev/shm)]"'
    )
    job = [tern.tern_run, "-np", 2, tern.program("fault_exchange")]
    output = tern.run([*ROOT, "--ipc", "--mount", "sh", "-c", script, "sh", *job], env=ON_SHM)
    assert output == "left: []\n"


def test_no_component_needs_static_tls(tern):
    """Python's extensions may have used it up by the time of MPI_Init."""
    libraries = sorted(tern.components.glob("*.so"))
    assert libraries
    for library in libraries:
        assert "STATIC_TLS" not in tern.run(["readelf", "--dynamic", library]), library
