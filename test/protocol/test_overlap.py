"""A long nonblocking send over shm does not depend on a sender that computes."""


def test_receiver_reads_while_the_sender_is_away(tern):
    tern.job("absent_sender", "sender_away", timeout=30)


def test_waiting_sender_copies(tern):
    tern.job("absent_sender", "sender_waiting", timeout=30)


def test_returning_sender_takes_its_share(tern):
    tern.job("absent_sender", "sender_returning", timeout=60)


def test_send_completes_while_the_receiver_is_away(tern):
    tern.job("absent_sender", "receiver_away", timeout=30)
