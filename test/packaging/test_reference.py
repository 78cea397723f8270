"""docs/parameters.md, and the man page that is made from it, against the components."""

import re
from pathlib import Path

PAGE = (Path(__file__).resolve().parents[2] / "docs/parameters.md").read_text()
NAME = r"(?:pml_tern|btl_tern_[a-z]+)_\w+"


def test_reference_gives_the_default_of_every_parameter(parameters):
    rows = re.findall(r"^\| (`(?:pml|btl)_tern.*?) \|([^|]*)\|[^|]+\|$", PAGE, re.MULTILINE)
    documented = {
        name: default.strip(" `") for names, default in rows for name in re.findall(NAME, names)
    }
    defaults = {name: entry["value"] for name, entry in parameters.items()}
    assert {name: documented.get(name) for name in defaults} == defaults


def test_reference_names_nothing_that_the_components_lack(listed):
    assert sorted(set(re.findall(NAME, PAGE)) - set(listed)) == []


def test_choice_of_devices_is_for_users_and_sizes_are_for_tuners(parameters):
    """Open MPI has the levels 1 to 3 for users, 4 to 6 for tuners and 7 to 9 for its developers."""

    def fitting(name):
        if re.search(r"_(include|exclude|use)$", name):
            return range(1, 4)
        return range(4, 7) if re.search(r"_(limit|size|budget)$", name) else range(1, 7)

    levels = {name: int(entry["level"]) for name, entry in parameters.items()}
    assert {name: level for name, level in levels.items() if level not in fitting(name)} == {}


def test_man_page_has_an_item_for_every_parameter_and_counter(tern, listed):
    page = (tern.folder / "prefix/share/man/man7/tern-parameters.7").read_text()
    items = " ".join(re.findall(r"^\.TP\n(.*)", page, re.MULTILINE))
    assert sorted(set(listed) - set(re.findall(NAME, items))) == []
    assert "\\fBpml_tern_runt_budget\\fR\nDefault: \\fB256k\\fR\n" in page
    assert not re.findall(r"`|^[|#]|\]\(", page, re.MULTILINE), "Markdown is left over"
