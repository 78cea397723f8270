"""The fuzz target of verbs' datagrams and packets, without libFuzzer."""


def test_calls(refusals, sanitized):
    assert 0 < refusals(sanitized, "calls", 2000) < 2000
