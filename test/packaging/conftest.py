"""What ompi_info says of tern's components."""

import re
from collections import defaultdict

import pytest


@pytest.fixture(scope="session")
def listed(tern):
    """What ompi_info says, by name. A parameter has a `value`, and a counter has none."""
    env = {"OMPI_MCA_opal_mca_base_component_path": f"{tern.components}:SYSTEM_DEFAULT"}
    output = tern.run([tern.ompi_info, "--all", "--parsable"], env=env)
    entries = defaultdict(dict)
    for name, field, text in re.findall(
        r":(?:param|pvar):((?:pml|btl)_tern_\w+):(\w+):(.*)", output
    ):
        entries[name][field] = text.strip('"')
    assert "pml_tern_protocol" in entries
    return dict(entries)


@pytest.fixture(scope="session")
def parameters(listed):
    return {name: entry for name, entry in listed.items() if "value" in entry}
