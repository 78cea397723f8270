"""A list of BTLs from before tern gets one line, if it costs the job tern's shared memory."""

import re

import pytest

LINE = (
    '(?:vader|sm) is used instead of shm, because btl is "{}": messages within a node lose the '
    "speed of tern's own shared memory. Take that setting out, or add tern_shm to it."
)


@pytest.fixture
def notices(tern, release):
    """Runs a job whose data must go over the BTL `on`, and returns what tern has said."""

    def run(launcher, on="vader"):
        on = "sm" if on == "vader" and release > 4 else on
        env = {"MOVED_COUNTERS": f"pml_tern_bytes_on_{on}", "BIN": str(tern.tern_run.parent)}
        script = f'PATH=$BIN:$PATH; {launcher} -np 2 "$1"'
        command = ["sh", "-ec", script, tern.mpirun, tern.program("fault_exchange")]
        return re.findall("^tern: (.*)", tern.run(command, env=env, timeout=60), re.M)

    return run


@pytest.mark.parametrize("btl", ["self,vader", "vader,tcp,self"])
@pytest.mark.parametrize("launcher", ["tern-run", 'eval "$(tern-info --env)"; "$0"'])
def test_one_line(notices, launcher, btl):
    (line,) = notices(f"{launcher} --mca btl {btl}")
    assert re.fullmatch(LINE.format(btl), line)


def test_job_that_refuses_slow_paths_gets_the_line_and_runs(notices):
    (line,) = notices("tern-run --mca pml_tern_slow_path error --mca btl self,vader")
    assert re.fullmatch(LINE.format("self,vader"), line)


@pytest.mark.parametrize(
    ("launcher", "on"),
    [
        ("tern-run --mca btl self,vader,tern_shm", "tern_shm"),
        ("tern-run --mca btl ^openib", "tern_shm"),
        ("OMPI_MCA_btl=self,vader tern-run", "tern_shm"),
        ("tern-run --mca btl ^tern_shm,openib,ofi,uct", "vader"),
        ("tern-run --transports self,STOCK", "vader"),
        ("tern-run --mca btl self,tcp", "tcp"),
        ("tern-run --mca pml_tern_slow_path ignore --mca btl self,vader", "vader"),
    ],
)
def test_no_line(notices, release, launcher, on):
    assert notices(launcher.replace("STOCK", "vader" if release == 4 else "sm"), on) == []
