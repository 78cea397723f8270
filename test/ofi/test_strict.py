"""tern_ofi on a stand-in provider that aborts when a rule is broken. strict.h has its settings."""

import re
import socket
from collections import Counter

import pytest

TICKETS, RECEIVES, MULTI_BUFFERS = 256, 64, 4  # of a rail
CROWD = 700  # messages, as in transfers.c
PEAKS = ("longest_rma", "fullest_queue")
DEMANDING = {
    "context": 2,
    "mr_local": 1,
    "mr_virt_addr": 1,
    "mr_prov_key": 1,
    "mr_endpoint": 1,
    "max_msg_size": 8192,
    "inject_size": 32,
    "shuffle": 1,
    "again_percent": 20,
}


def forced(protocol):
    return {"pml_tern_protocol": protocol}


def environment(tern, settings):
    library = tern.folder / "test/ofi/.libs/strict.so"
    if not (tern.components / "mca_btl_tern_ofi.so").exists():
        pytest.skip("built without libfabric")
    return {"LD_PRELOAD": library} | {f"STRICT_{name}": value for name, value in settings.items()}


def launch(tern, settings, program, *cases, mca=None, ranks=2, transports="self,ofi", ok=True):
    command = [tern.tern_run, *(["--transports", transports] if transports else [])]
    for name, value in environment(tern, settings).items():
        command += ["-x", f"{name}={value}"]
    for name, value in (mca or {}).items():
        command += ["--mca", name, value]
    command += ["--bind-to", "none", "-np", ranks, tern.program(program), *cases]
    output = tern.run(command, timeout=40, ok=ok)
    assert "broken rule" not in output, output
    return output


def tallies(output):
    """The provider's and tern's, over all ranks. A name that was not printed is an error."""
    total = Counter()
    found = re.findall(r"^tally (?:pml_tern|btl_tern_ofi)_(\w+) (\d+)$", output, re.M)
    for line in re.findall(r"^tallies (.*)", output, re.M):
        found += re.findall(r"(\w+)=(\d+)", line)
    for name, value in found:
        total[name] = max(total[name], int(value)) if name in PEAKS else total[name] + int(value)
    return dict(total)


def transfer(tern, settings, cases=("mixed", "there_and_back"), **options):
    words = ["ofi_transfers", "open_counters", *cases, "print_counters"]
    return tallies(launch(tern, settings, *words, **options))


OFFENCES = {
    "mode": "the hints lack a mode",
    "key": "longer than mr_key_size",
    "enable": "used before it is enabled",
    "descriptor": "no valid descriptor",
    "rights": "lacks the right",
    "address": "outside its region",
    "size": "more than max_msg_size",
    "inject": "more than inject_size",
    "reuse": "context is reused",
    "scratch": "context is touched",
    "buffer": "buffer is changed",
    "close": "closed while an operation uses it",
    "overrun": "queue overruns",
    "threads": "two threads",
}


@pytest.mark.parametrize("offence", ["none", *OFFENCES])
def test_the_stand_in_catches(tern, offence, tmp_path):
    settings = {"context": 2, "mr_local": 1, "mr_endpoint": 1, "key_size": 1, "max_msg_size": 64}
    env = {name: str(value) for name, value in environment(tern, settings).items()}
    command = [tern.program("ofi_offender"), offence]
    output = tern.run(command, env=env, timeout=20, ok=offence == "none", cwd=tmp_path)
    assert offence == "none" or re.search(f"broken rule: .*{OFFENCES[offence]}", output), output


@pytest.mark.parametrize(
    ("settings", "proof"),
    [
        ({}, "remote_accesses"),
        ({"context": 1}, "scratch_checks"),
        ({"context": 2}, "scratch_checks"),
        ({"mr_local": 1}, "descriptor_checks"),
        ({"mr_virt_addr": 1}, "remote_accesses"),
        ({"mr_prov_key": 1}, "remote_accesses"),
        ({"mr_endpoint": 1}, "enabled_regions"),
        ({"multi_recv": 0}, "single_receives"),
        ({"queue_size": 2}, "sends"),
        ({"again_percent": 70}, "refusals"),
        ({"shuffle": 1}, "out_of_order"),
    ],
    ids=lambda value: value if isinstance(value, str) else "".join(value) or "offsets",
)
def test_one_demand(tern, settings, proof):
    counted = transfer(tern, settings, mca=forced("split"))
    assert counted[proof] and counted["reads"] and counted["writes"], counted
    assert not counted["copied_bytes"], counted


@pytest.mark.parametrize(
    ("seed", "protocol", "proof"),
    [
        (1, "auto", "got_bytes"),
        (2, "medium", "medium_messages"),
        (3, "copy", "copied_bytes"),
        (4, "put", "put_bytes"),
        (5, "split", "put_bytes"),
        (6, "runt", "runt_messages"),
    ],
)
def test_all_demands_with_small_packets(tern, seed, protocol, proof):
    settings = DEMANDING | {"seed": seed, "rx_cq_data": seed % 2}
    counted = transfer(tern, settings, mca=forced(protocol))
    assert counted[proof] and counted["overtakers"] and counted["refusals"], counted
    assert counted["longest_rma"] == (0 if protocol in ("medium", "copy") else 8192), counted


@pytest.mark.parametrize("release", ["releases_with_data", "releases_alone"])
def test_multi_receive_buffers_are_posted_again(tern, release):
    settings = {"release_alone": int(release == "releases_alone"), "context": 2, "shuffle": 1}
    counted = transfer(tern, settings, mca=forced("copy"))
    assert counted[release] > 2 * MULTI_BUFFERS, counted


def test_short_keys_run_out(tern):
    counted = transfer(tern, {"key_size": 1}, ["crowd"], mca=forced("get"))
    assert counted["key_clashes"] and counted["got_bytes"], counted


@pytest.mark.parametrize("protocol", ["get", "put", "runt"])
@pytest.mark.parametrize(("percent", "mr_local"), [(100, 0), (70, 1)])
def test_unregistered_messages_are_copied(tern, protocol, percent, mr_local):
    settings = {"unregistered_percent": percent, "mr_local": mr_local, "shuffle": 1}
    counted = transfer(tern, settings, mca=forced(protocol))
    assert counted["failed_registrations"] and counted["copied_bytes"], counted
    assert bool(counted["remote_accesses"]) == (percent < 100), counted


def test_notifications_consume_receives(tern):
    counted = transfer(tern, {"rx_cq_data": 1, "context": 2}, ["crowd"], mca=forced("put"))
    assert counted["consuming_notifications"] == counted["notifications"] > 2 * RECEIVES, counted


def test_notifications_never_overrun_the_queue(tern):
    """They are unsolicited, so posting a receive for one would break a rule as well."""
    settings = {"hoard": 1, "multi_recv": 0, "context": 2, "queue_size": RECEIVES}
    counted = transfer(tern, settings, ["crowd"], mca=forced("put"))
    assert counted["unsolicited_notifications"] == counted["notified_writes"], counted
    assert TICKETS <= counted["notifications"] < CROWD <= counted["writes"], counted
    assert counted["fullest_queue"] >= TICKETS, counted


def test_write_and_fin_without_completion_data(tern):
    counted = transfer(tern, {"cq_data_size": 0, "shuffle": 1}, mca=forced("put"))
    assert counted["writes"] and not counted["notifications"], counted


@pytest.mark.parametrize(
    ("failure", "protocol", "action"),
    [
        ("fail_send", "get", "a send"),
        ("fail_rma", "get", "a read or write"),
        ("fail_rma", "put", "a read or write"),
        ("fail_arrival", "put", "a peer's access"),
    ],
)
def test_error_completion_ends_the_job(tern, failure, protocol, action):
    settings = {failure: 9, "context": 2}
    output = launch(tern, settings, "ofi_transfers", "mixed", mca=forced(protocol), ok=False)
    host = re.escape(socket.gethostname().split(".")[0]) + r"\S*"
    peer = "a peer that" if failure == "fail_arrival" else rf"rank (?!\1)[01] on {host}"
    assert re.search(rf"Rank ([01]) on {host} cannot reach {peer}", output), output
    for text in (action, "Input/output error", "4242", "the stand-in's cable is cut"):
        assert text in output, output


def test_one_thread_at_a_time(tern):
    settings = DEMANDING | {"dawdle": 2}
    mca = forced("split") | {"pml_tern_eager_limit": 150}
    counted = tallies(launch(tern, settings, "traffic", "threads", mca=mca))
    assert counted["thread_changes"] > 10 and counted["registrations"] > 2, counted


@pytest.mark.parametrize(
    ("words", "ranks"),
    [(["layers", "one_sided"], 2), (["layers", "collectives"], 3), (["truncation"], 2)],
    ids=["one_sided", "collectives", "truncation"],
)
def test_other_programs(tern, words, ranks):
    counted = tallies(launch(tern, DEMANDING, *words, ranks=ranks))
    assert counted["domains"] == ranks and counted["overtakers"], counted


@pytest.mark.parametrize(("percent", "proof"), [(0, "reads"), (70, "writes")])
def test_ob1_with_small_packets(tern, percent, proof):
    """A long get is more pieces than the pool has operations. Unregistered, it becomes a put."""
    settings = DEMANDING | {"unregistered_percent": percent}
    words = [f"{name}={value}" for name, value in environment(tern, settings).items()]
    mca = {"pml": "ob1", "btl": "self,tern_ofi", "mca_base_env_list": ";".join(words)}
    counted = tallies(tern.plain_job("ofi_transfers", "mixed", mca=mca, timeout=20))
    assert counted[proof] and counted["longest_rma"] == 8192, counted


def test_endpoint_that_closes_only_after_its_regions(tern):
    settings = {"mr_endpoint": 1, "regions_first": 1}
    counted = transfer(tern, settings, ["there_and_back"], mca=forced("get"))
    assert counted["enabled_regions"] and counted["domains"] == 2, counted


def test_two_efa_devices_are_two_rails(tern):
    counted = transfer(tern, DEMANDING | {"profile": "efa"})
    assert counted["domains"] == 4, counted
    assert min(counted["rail0_bytes"], counted["rail1_bytes"]) > 1 << 20, counted


def test_efa_stays_closed_on_one_node(tern):
    output = launch(tern, {"profile": "efa"}, "ofi_transfers", "mixed", transports=None)
    assert "domains" not in tallies(output), output


def test_window_that_cannot_be_registered(tern):
    settings = DEMANDING | {"unregistered_percent": 100}
    counted = tallies(launch(tern, settings, "layers", "one_sided", ranks=2))
    assert counted["failed_registrations"] and not counted["writes"], counted


@pytest.mark.parametrize(("wanted", "has_one"), [("auto", 1), ("always", 0), ("always", 1)])
def test_rank_sleeps_only_on_a_wait_object(tern, wanted, has_one):
    """A provider of which tern knows nothing is not asked for one by default."""
    mca = {"btl_tern_ofi_wait_object": wanted}
    sleeps = wanted == "always" and has_one
    case = "sleeps_at_all" if sleeps else "keeps_polling"
    counted = tallies(launch(tern, {"wait_object": has_one}, "nodes_sleeper", case, mca=mca))
    assert counted["wait_objects_asked"] == (2 if wanted == "always" else 0)
    assert bool(counted["trywaits"]) == bool(sleeps)
