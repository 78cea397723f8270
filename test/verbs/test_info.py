"""tern-info's table of ports and GIDs."""

import json
import re
import shlex

import pytest

SYSFS = """
cd /sys/class/infiniband
for gid in */ports/1/gids/?; do
    if grep -q '[1-9a-f]' $gid; then echo "in sysfs ${gid%%/*}:1 ${gid##*/}"; fi
done 2>/dev/null
"""


@pytest.mark.short
def test_ports_and_the_chosen_gid(tern, rxe, released):
    variables = [f"{name}={value}" for name, value in tern.environment.items()]
    command = shlex.join(["env", *variables, "FI_PROVIDER=shm", str(tern.tern_info), "--json"])
    output = rxe.shell(f"{command}\n{SYSFS}")
    verbs = json.JSONDecoder().raw_decode(output[output.index("{") :])[0]["transports"]["verbs"]
    assert verbs["usable"] and verbs["by_default"]
    assert released.missing("verbs-json", released.keys_of(verbs, "transports.verbs.")) == []

    listed = {(port["port"], str(gid["index"])) for port in verbs["ports"] for gid in port["gids"]}
    assert listed == set(re.findall(r"^in sysfs (\S+) (\d+)$", output, re.M))
    active, *down = verbs["ports"]
    assert active["chosen"] and active["cause"] is None
    assert down and all(not port["chosen"] and "not active" in port["cause"] for port in down)
    # A link-local address stands before it in the table.
    (chosen,) = (gid for gid in active["gids"] if gid["chosen"])
    assert chosen["address"].startswith("192.0.2.") and chosen["index"] > 0
    assert (chosen["type"], chosen["interface"]) == ("RoCE v2", "rdma0")
