"""The reports of a job whose ranks are on several nodes."""

import json


def test_blame_crosses_nodes(on_nodes, tern, tmp_path):
    files = ["--report", "run.txt", "--report", "a,b.json"]
    on_nodes(*files, tern.program("delays"), "chain", layout=(1, 1, 1), transports="tcp")
    ranks = json.loads((tmp_path / "a,b.json").read_text())["ranks"]
    assert [rank["host"] for rank in ranks] == ["node-a", "node-b", "node-c"]
    assert [rank["waited_for"][0]["rank"] for rank in ranks] == [1, 0, 0]


def test_rank_outside_mpi_answers_from_another_node(on_nodes, tern, tmp_path):
    options = ["--stall", "2", "--stall-abort", "--report", "run.json"]
    program = [tern.program("buggy_halo"), "spin"]
    output = on_nodes(*options, *program, layout=(2, 2), transports="shm,tcp", ok=False)
    assert "tern: rank 2 is computing or stuck outside MPI" in output
    stuck = json.loads((tmp_path / "run.json").read_text())["hang"]["ranks"][2]
    assert (stuck["host"], stuck["state"]) == ("node-b", "outside")
