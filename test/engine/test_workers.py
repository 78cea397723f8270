"""Workers, operations and the costs of a communicator."""


def test_silent_ranks_cost_little(tern):
    assert "bytes for each silent rank" in tern.job("fault_silent_ranks", ranks=1)
