"""How the scripts install packages, on an apt of the test's own that has no sources."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

COMMON = Path(__file__).resolve().parents[2] / "scripts/common.sh"


def test_installing_waits_for_another_apt(tmp_path):
    if os.geteuid() or not shutil.which("apt-get"):
        pytest.skip("needs apt-get, and root: sudo would drop APT_CONFIG and use the real apt")
    for folder in "etc/apt/apt.conf.d", "var/lib/apt/lists", "var/lib/dpkg", "var/cache/apt":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "var/lib/dpkg/status").touch()
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}";\n')
    command = ["bash", "-c", 'source "$0"; install_missing no-such-package', COMMON]
    environment = os.environ | {"APT_CONFIG": str(tmp_path / "apt.conf"), "LC_ALL": "C"}

    with open(tmp_path / "var/lib/dpkg/lock-frontend", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        script = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        with pytest.raises(subprocess.TimeoutExpired):
            script.wait(2)
    assert "Unable to locate package no-such-package" in script.communicate(timeout=60)[1]
