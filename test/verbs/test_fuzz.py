"""The fuzz target of the connection messages, without libFuzzer."""


def test_calls(refusals, sanitized):
    assert refusals(sanitized, "calls", 2000) < 2000
