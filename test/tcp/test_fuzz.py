"""The fuzz target of tcp's frames, without libFuzzer."""


def test_frames(refusals, sanitized):
    assert 0 < refusals(sanitized, "frames", 5000) < 5000
