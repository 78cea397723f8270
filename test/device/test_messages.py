"""The point-to-point tests of test/mpi, with their buffers in device memory."""

import pytest

STAGED = ["staged_from_device_bytes", "staged_to_device_bytes"]
# Nearly every message takes several chunks, which end within packets and within blocks.
SMALL = {
    "pml_tern_eager_limit": 150,
    "pml_tern_medium_limit": 0,
    "pml_tern_fragment_size": 4099,
    "pml_tern_staging_chunk_size": 30011,
    "pml_tern_staging_chunks": 2,
}
PROGRAMS = {
    "modes": [],
    "truncation": [],
    "datatypes": [],
    "random_types": [],
    "cancel": [],
    "matching": ["probes", "wildcards", "picks_by_tag", "cancel"],
}


@pytest.mark.parametrize("link", ["self", "shm", "tcp", "ofi"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_both_sides(node, program, link):
    node.job(program, *PROGRAMS[program], link=link, moved=STAGED)


@pytest.mark.parametrize(("program", "profile"), [("modes", "mlx5-ib"), ("truncation", "e810")])
def test_verbs(node, program, profile):
    node.on_cards(program, profile=profile)


@pytest.mark.parametrize("program", ["modes", "truncation", "datatypes", "random_types"])
def test_small_chunks(node, program):
    node.job(program, mca=SMALL, moved=STAGED)


@pytest.mark.parametrize("link", ["self", "shm", "tcp", "ofi", "ompi_tcp"])
@pytest.mark.parametrize(
    ("side", "moved", "still"), [("send", *STAGED), ("receive", *STAGED[::-1])]
)
def test_host_memory_on_the_other_side(node, link, side, moved, still):
    env = {"DEVICE_SIDE": side, "STILL_COUNTERS": f"pml_tern_{still}"}
    node.job("modes", link=link, env=env, moved=[moved])


@pytest.mark.parametrize("link", ["shm", "tcp", "ofi"])
@pytest.mark.parametrize("case", ["single", "threads"])
def test_random_traffic(node, link, case):
    env = {"TRAFFIC_ROUNDS": "10" if case == "single" else "3"}
    mca = {"pml_tern_medium_limit": "8k", "pml_tern_staging_chunk_size": "32k"}
    node.job("traffic", case, link=link, ranks=3, env=env, mca=mca, moved=STAGED)


@pytest.mark.parametrize("program", ["modes", "random_types"])
def test_two_rails_that_reorder_and_run_dry(node, program):
    mca = {"pml": "tern", "btl": "tern_self,tern_shm,chaos", "pml_tern_progress_thread": "off"}
    mca |= {"btl_chaos_rails": 2, "btl_chaos_reorder": 8, "btl_chaos_scarcity": 20}
    moved = " ".join(f"pml_tern_{name}" for name in [*STAGED, "bytes_on_chaos", "retries"])
    options = {"env": node.environment() | {"MOVED_COUNTERS": moved}}
    options["folders"] = [node.build.folder / "test/support/.libs"]
    node.build.plain_job(f"device_{program}", mca=mca | SMALL, **options)


@pytest.mark.parametrize("program", ["modes", "random_types"])
def test_managed_memory(node, program):
    node.job(program, env={"MANAGED_MEMORY": "1"}, moved=STAGED)


@pytest.mark.parametrize("accelerator", ["rocm", "ze", "pretend"])
def test_other_accelerators(node, accelerator):
    node.job("random_types", accelerator=accelerator, moved=STAGED)
    node.job("staging", "pipelined", accelerator=accelerator)
    env = {} if accelerator == "rocm" else {"NO_2D_COPY": "1"}
    node.job("layouts", accelerator=accelerator, env=env)


def test_layouts(node):
    node.job("layouts", moved=STAGED)


@pytest.mark.parametrize("link", ["shm", "tcp", "ofi"])
def test_collectives(node, link):
    node.job("staging", "collectives", link=link, ranks=3, moved=STAGED)


def test_reductions(node):
    facts = node.build.run([node.build.ompi_info, "--parsable"], env=node.environment())
    if "mca:coll:cuda:" not in facts and "mca:coll:accelerator:" not in facts:
        pytest.skip("this Open MPI has no component for reductions on a device")
    node.job("staging", "reductions", ranks=3)
