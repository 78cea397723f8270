"""tern_ofi on the stand-in's profiles of the providers for hardware: see strict_profiles.c."""

import json
import re
from collections import Counter

import pytest

EFA_DIRECT = "efa-direct,efa"  # as libfabric lists them
ROW = 16  # messages, as in habits.c
SINGLE_RECEIVES = {"btl_tern_ofi_multi_receive": "false"}
PUT = {"pml_tern_protocol": "put"}


def version(major, minor):
    return major << 16 | minor


def environment(tern, profile, settings):
    if not (tern.components / "mca_btl_tern_ofi.so").exists():
        pytest.skip("built without libfabric")
    preload = {"LD_PRELOAD": str(tern.folder / "test/ofi/.libs/strict.so")}
    settings = settings | {"profile": profile}
    return preload | {f"STRICT_{name}": str(value) for name, value in settings.items()}


class Tallies(Counter):
    """The stand-in's and tern's, over all ranks."""

    def __init__(self, output):
        super().__init__()
        self.output = output
        found = re.findall(r"^tally (?:pml_tern|btl_tern_ofi)_(\w+) (\d+)$", output, re.M)
        for line in re.findall(r"^tallies (.*)", output, re.M):
            found += re.findall(r"([\w-]+)=(\d+)", line)
        for name, value in found:
            self[name] += int(value)

    def none(self, name):
        assert name in self, f"no tally of {name}:\n{self.output}"
        return not self[name]


@pytest.fixture
def play(tern, tmp_path):
    """Runs a case of habits.c. Keywords that the job does not take are the stand-in's settings."""

    def run(profile, case, *, mca=None, env=None, ranks=2, ok=True, **settings):
        output = tern.job(
            "ofi_habits",
            *["open_tallies", case, "print_tallies"],
            transports="self,ofi",
            mca={"hwloc_base_binding_policy": "none"} | (mca or {}),
            env=environment(tern, profile, settings) | (env or {}),
            ranks=ranks,
            ok=ok,
            timeout=60,
            cwd=tmp_path,
        )
        return Tallies(output)

    return run


@pytest.fixture
def survey(tern):
    """Returns what tern-info says of ofi."""

    def run(profile, env=None, **settings):
        env = environment(tern, profile, settings) | (env or {})
        output = re.sub(r"(?m)^tallies .*", "", tern.run([tern.tern_info, "--json"], env=env))
        return json.loads(output)["transports"]["ofi"]

    return run


def chosen(ofi):
    return [each["device"] for each in ofi["providers"] if each["chosen"]]


@pytest.mark.usefixtures("without_progress_thread")
def test_cxi_stripes_without_notified_writes(play):
    counted = play("cxi", "compute_after_isend")
    assert counted["rail1_bytes"] > 1 << 18 and counted.none("notifications"), counted


def test_cxi_pins_a_buffer_once(play):
    counted = play("cxi", "same_buffer")
    assert counted["cache_hits"] > 30 > counted["pins"], counted
    assert counted["invalidations"] > 4, counted  # Four are the stand-in's own checks.


@pytest.mark.usefixtures("without_progress_thread")
def test_cxi_keeps_its_own_event_queue(play):
    counted = play("cxi", "incast", bounce_percent=0)
    assert counted["packets"] > 6000 and counted.none("flow_controls"), counted


@pytest.mark.usefixtures("without_progress_thread")
def test_cxi_matches_in_software_when_the_card_is_full(play):
    play("cxi", "incast", mca=SINGLE_RECEIVES, bounce_percent=0, list_entries=1000)


@pytest.mark.usefixtures("without_progress_thread")
def test_cxi_keeps_the_match_mode_of_the_user(play):
    options = {"mca": SINGLE_RECEIVES, "env": {"FI_CXI_RX_MATCH_MODE": "hardware"}, "ok": False}
    counted = play("cxi", "incast", bounce_percent=0, list_entries=1000, **options)
    assert "use up the card's list entries" in counted.output


def test_cxi_opens_without_the_option_for_matching(play):
    assert play("cxi", "row_from_absent_sender", version=version(1, 22))["on_cxi"] == 4


def test_opx_opens_with_the_monitor_of_the_host(play):
    assert play("opx", "row_from_absent_sender", version=version(1, 22))["on_opx"] == 4


def test_opx_gets_no_option_before_it_is_enabled(play):
    assert play("opx", "row_from_absent_sender", version=version(2, 1))["on_opx"] == 4


def test_opx_stays_within_its_receive_buffers(play):
    counted = play("opx", "ragged", version=version(1, 22))
    assert counted["medium_messages"] > 1000, counted


def test_opx_with_only_a_map_of_addresses(play):
    assert play("opx", "row_from_absent_sender", version=version(1, 17))["on_opx"] == 4


@pytest.mark.parametrize(("minor", "notifies"), [(0, False), (1, True)])
def test_opx_notifies_once_its_writes_carry_data(play, minor, notifies):
    counted = play("opx", "same_buffer", mca=PUT, version=version(2, minor))
    assert counted["writes"] and bool(counted["notifications"]) == notifies, counted


@pytest.mark.parametrize(
    ("devices", "driver", "is_hardware", "device"),
    [
        ("mlx5_0", "mlx5_core", False, "mlx5_0"),
        ("autoselect_one:eth8;eth9,eth8,eth9", "ice", False, "eth8"),
        ("autoselect:irdma0;irdma1", "ice", False, "autoselect:irdma0;irdma1"),
        ("lo", "hfi1", False, "lo"),
        ("autoselect_one:hfi1_0;hfi1_1,hfi1_0,hfi1_1", "hfi1", True, "hfi1_0"),
    ],
    ids=["infiniband", "ethernet", "multirail", "sockets", "omni_path"],
)
def test_psm3_is_hardware_only_on_omni_path(survey, devices, driver, is_hardware, device):
    ofi = survey("psm3", devices=devices, driver=driver)
    assert (ofi["by_default"], chosen(ofi)) == (is_hardware, [device])
    assert any(each["hardware"] for each in ofi["providers"]) == is_hardware


@pytest.mark.parametrize("profile", ["psm2", "psm3"])
@pytest.mark.usefixtures("without_progress_thread")
def test_psm_connects_to_no_rank_that_computes(play, profile):
    """psm3 is as with PSM3_RCVTHREAD=0."""
    counted = play(profile, "compute_after_isend", connect_seconds=1, receive_thread=0)
    assert counted["domains"] == 2, counted


def test_psm_takes_one_of_the_named_devices(survey):
    ofi = survey("psm2", env={"OMPI_MCA_btl_tern_ofi_if_include": "hfi1_1,hfi1_0"})
    assert chosen(ofi) == ["hfi1_1"]


@pytest.mark.parametrize("profile", ["psm2", "psm3"])
def test_psm_sends_from_one_buffer(play, profile):
    counted = play(profile, "ragged")
    assert counted["medium_messages"] and counted.none("split_sends"), counted


def test_efa_direct_is_passed_over(play):
    counted = play(EFA_DIRECT, "put_to_strangers", mca=SINGLE_RECEIVES, ranks=8)
    assert counted["on_efa"] == 16 and counted["writes"] >= 7, counted


@pytest.mark.parametrize("minor", [17, 18])
def test_efa_reads_with_the_card(play, minor):
    counted = play("efa", "same_buffer", devices="rdmap0s6-rdm", version=version(1, minor))
    assert counted["reads"] and counted.none("emulated_reads"), counted


@pytest.mark.parametrize("profile", ["efa", "psm3"])
@pytest.mark.usefixtures("without_progress_thread")
def test_short_sends_wait_for_no_acknowledgement(play, profile):
    counted = play(profile, "row_to_absent_receiver", slow_acks=1, again_percent=0)
    assert counted["injected_sends"] >= ROW, counted


@pytest.mark.parametrize("profile", ["efa", "psm3"])
def test_short_sends_have_no_request(play, profile):
    moved = {"MOVED_COUNTERS": "btl_tern_ofi_injections"}
    play(profile, "without_requests", again_percent=0, env=moved)


@pytest.mark.parametrize(
    ("profile", "settings", "injects"),
    [
        ("efa", {}, True),
        ("efa", {"rnr_option": 0}, False),
        ("efa", {"mca": {"btl_tern_ofi_inject": "false"}}, False),
        ("cxi", {}, False),
        ("opx", {}, False),
        ("psm2", {}, False),
    ],
    ids=["efa", "efa_that_gives_up", "switched_off", "cxi", "opx", "psm2"],
)
@pytest.mark.usefixtures("without_progress_thread")
def test_completed_send_needs_no_further_call(play, profile, settings, injects):
    """The receiver turns every packet away at first."""
    counted = play(profile, "row_from_absent_sender", bounce_percent=100, **settings)
    assert bool(counted["injected_sends"]) == injects == counted.none("bounces"), counted


def test_injected_sends_are_awaited_at_the_end(play):
    assert play("psm3", "without_requests", hoard=1)["injected_sends"]


def test_bursts_share_packets_where_sends_are_injected(play):
    counted = play("efa", "short_bursts", again_percent=0)
    assert counted["coalesced_messages"] and counted["injected_sends"], counted


@pytest.mark.usefixtures("without_progress_thread")
def test_next_provider_is_tried(play):
    counted = play("psm2,opx", "row_from_absent_sender", failing="psm2")
    assert counted["on_opx"] == 4, counted
    line = r"provider psm2 does not open \(fi_fabric: Input/output error\), so it takes opx\."
    assert len(re.findall(line, counted.output)) == 1, counted.output


def test_next_provider_is_taken_by_default(survey):
    ofi = survey("psm2,opx", failing="psm2")
    assert ofi["by_default"] and "so it takes opx" in ofi["cause"]
    assert {each["provider"] for each in ofi["providers"] if each["chosen"]} == {"opx"}


def test_no_provider_opens(play):
    env = {"FI_MR_CACHE_MONITOR": "disabled"}
    counted = play("psm2,opx", "row_from_absent_sender", failing="psm2", env=env, ok=False)
    assert "provider psm2 does not open" in " ".join(counted.output.split())


def test_monitor_outlasts_mpi_for_another_user(play):
    assert play("cxi", "same_buffer", other_user=1)["other_users"] == 2


@pytest.mark.parametrize("profile", ["opx", "efa"])
def test_sessions_one_after_another(tern, profile):
    if not tern.program("sessions").exists():
        pytest.skip("Open MPI 4.1 has no sessions: run scripts/debian-root scripts/check")
    env = environment(tern, profile, {"other_user": 1})
    counted = Tallies(tern.job("sessions", "repeated", transports="self,ofi", env=env, timeout=60))
    assert counted[f"on_{profile}"] > 4, counted
