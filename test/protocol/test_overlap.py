"""Over shm, a transfer that one rank has started and left is finished by the other alone."""

import pytest

pytestmark = pytest.mark.usefixtures("without_progress_thread")

OWN_CORES = {"mpi_yield_when_idle": 0}


def test_receiver_reads_while_the_sender_is_away(tern):
    tern.job("absent_sender", "sender_away", timeout=30)


def test_waiting_sender_copies(tern):
    tern.job("absent_sender", "sender_waiting", mca=OWN_CORES, timeout=30)


def test_returning_sender_takes_its_share(tern):
    tern.job("absent_sender", "sender_returning", mca=OWN_CORES, timeout=60)


def test_send_completes_while_the_receiver_is_away(tern):
    tern.job("absent_sender", "receiver_away", timeout=30)


@pytest.mark.parametrize("ranks", [2, 32])
def test_medium_sends_beyond_room_and_credit_are_fetched(tern, ranks):
    tern.job("absent_sender", "both_away", ranks=ranks, timeout=120)


def test_sender_that_waits_for_another_send_is_not_relied_on(tern):
    tern.job("absent_sender", "sender_waiting_for_another", mca=OWN_CORES, timeout=30)


def test_blocking_send_finishes_without_a_receiver_that_has_left(tern):
    tern.job("absent_sender", "receiver_leaving", mca=OWN_CORES, timeout=30)


def test_medium_send_needs_nothing_of_an_absent_receiver(tern):
    tern.job("absent_sender", "medium_to_absent_receiver", mca=OWN_CORES, timeout=60)


def test_early_medium_messages_stay_with_their_sender(tern):
    tern.job("absent_sender", "medium_flood_stays_away", timeout=30)
