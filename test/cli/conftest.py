import pytest


@pytest.fixture(scope="module")
def release(tern):
    return int(tern.run([tern.tern_run, "--version"]).split()[-1][0])
