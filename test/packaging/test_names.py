"""No name that users of a release have seen may go. test/verbs has the keys that need a port."""

import json
import re


def test_parameters_and_counters(listed, parameters, released):
    assert released.missing("parameter", parameters) == []
    assert released.missing("counter", listed.keys() - parameters.keys()) == []


def test_counters_of_transports(tern, released):
    """They exist only in a job, which fails if it cannot open one of them."""
    for name, transports, ranks in (
        ("tern_self", "self", 1),
        ("tern_shm", "shm", 2),
        ("tcp", "tcp", 2),
        ("tcp", "ompi_tcp", 2),
    ):
        counters = [each for each in released["job-counter"] if each.endswith(f"_on_{name}")]
        assert len(counters) == 2
        env = {"MOVED_COUNTERS": " ".join(counters)}
        tern.job("truncation", ranks=ranks, transports=transports, env=env)


def test_options(tern, released):
    for program in tern.tern_run, tern.tern_info:
        shown = re.findall(r"--[a-z]+", tern.run([program, "--help"]))
        assert released.missing(program.name, shown) == []


def test_json_keys(tern, released):
    info = json.loads(tern.run([tern.tern_info, "--json"], env={"FI_PROVIDER": "shm"}))
    assert released.missing("json", released.keys_of(info)) == []
