"""A peer that is gone ends the job within seconds, and one that is only busy never does."""

import pytest

IMPATIENT = {"btl_tern_tcp_timeout": 2}
FAILS_SOON = {"mca": IMPATIENT, "timeout": 20, "ok": False}
ADDRESSES = ["198.51.100.1", "198.51.100.2"]
CONTACT = pytest.mark.parametrize("first", [[], ["contact"]], ids=["unconnected", "connected"])
STATES = pytest.mark.parametrize("case", ["endless_traffic", "endless_wait"])
# The kernel's sizes grow to megabytes, which the flood would hardly fill.
SMALL_BUFFERS = {"btl_tcp_sndbuf": 65536, "btl_tcp_rcvbuf": 65536}
# mpirun sees a shell that lives on, so only the transport can notice the death.
UNNOTICED = ["sh", "-c", '"$@"; [ $OMPI_COMM_WORLD_RANK = 0 ] || sleep 60; exit 1', "sh"]
# Rank 0 has data that the full socket of rank 1 does not take.
FULL = "./agent node-a ss -Htno | grep -q persist"


def expect_loss(outcome):
    outcome.expect_words("contact over tcp")
    outcome.expect_both_named(*ADDRESSES)


@STATES
def test_link_goes_down(job, case):
    expect_loss(job("silence", "contact", case, on_ready="ip link set rail1 down", **FAILS_SOON))


@STATES
def test_packets_vanish(job, firewall, case):
    rule = firewall("iifname rail1 drop")
    expect_loss(job("silence", "contact", case, on_ready=rule, **FAILS_SOON))


@pytest.mark.usefixtures("without_progress_thread")
def test_link_goes_down_while_the_peers_socket_is_full(job):
    cut = f"until {FULL}; do sleep 0.05; done; sleep 1; ip link set rail1 down"
    options = FAILS_SOON | {"mca": IMPATIENT | SMALL_BUFFERS, "on_ready": cut}
    expect_loss(job("silence", "contact", "flood_of_lost_peer", **options))


def test_further_link_goes_down(job):
    options = {"on_ready": "ip link set rail1 down", "rails": None}
    expect_loss(job("silence", "contact", "endless_traffic", **options, **FAILS_SOON))


def test_reset_ends_the_job_without_waiting_for_the_timeout(job, firewall, each_build):
    rule = firewall("iifname rail1 meta l4proto tcp reject with tcp reset")
    options = FAILS_SOON | {"mca": {"btl_tern_tcp_timeout": 100}, "build": each_build}
    expect_loss(job("silence", "contact", "endless_traffic", on_ready=rule, **options))


def test_peer_dies_while_it_is_awaited(job):
    expect_loss(job("silence", "contact", "death", "wait_for_peer", before=UNNOTICED, **FAILS_SOON))


def test_peer_dies_before_the_first_send(job):
    outcome = job("silence", "death", "flood", before=UNNOTICED, **FAILS_SOON)
    outcome.expect_both_named("198.51.100.2")


def test_short_outage_is_survived(job):
    outage = "ip link set rail1 down; touch flood; sleep 1; ip link set rail1 up"
    job("silence", "contact", "flood_of_absent_peer", on_ready=outage)


@CONTACT
@pytest.mark.parametrize("signal", ["CONT", "STOP"], ids=["computing", "stopped"])
@pytest.mark.usefixtures("without_progress_thread")
def test_absent_peer_is_not_taken_for_dead(job, tmp_path, first, signal):
    absence = f"""
        kill -{signal} $(cat ready); touch flood; sleep 6
        ! {FULL} || touch full
        kill -CONT $(cat ready)"""
    mca = IMPATIENT | SMALL_BUFFERS
    job("silence", *first, "flood_of_absent_peer", mca=mca, on_ready=absence)
    # A stopped rank answers no handshake, so nothing is written to it.
    assert (tmp_path / "full").exists() or (signal == "STOP" and not first)


def test_rank_that_is_stopped_while_it_connects(job, firewall):
    # Its kernel connects only during the stop, and the peer drops the connection as a silent one.
    gate = f"[ $NODE = 1 ] || {firewall('iifname rail1 meta l4proto tcp drop')}"
    stop = """
        nft flush ruleset
        for state in ESTAB CLOSE-WAIT; do
            until ss -Htn dst 198.51.100.1 | grep -q $state; do sleep 0.1; done
        done
        kill -CONT $(cat ready)"""
    job("silence", "stop_after_send", mca=IMPATIENT, on_start=gate, on_ready=stop)
