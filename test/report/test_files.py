"""The report's files, and the fields of its JSON."""

import json
import re
from pathlib import Path

import pytest

FIELDS = (Path(__file__).parents[2] / "docs/json.md").read_text()


def documented(title):
    section = re.search(rf"^## {title}\n(.*?)(?=^## |\Z)", FIELDS, re.M | re.S)[1]
    rows = re.findall(r"^\| (`.*?`) \|", section, re.M)
    return {name for row in rows for name in re.findall(r"`(.*?)`", row)}


def last_parts(keys):
    return {key.rpartition(".")[2] for key in keys}


def test_fields_are_those_of_the_manual(reported, released):
    run = reported("buggy_halo", "spin", ranks=4, hangs=True)
    assert run["format_version"] == 1
    hang = run.pop("hang")
    assert last_parts(released.keys_of(run)) | {"hang"} == documented("The report")
    assert last_parts(released.keys_of(hang)) == documented("A hang")


def test_no_field_has_gone(reported, released):
    run = reported("buggy_halo", "spin", ranks=4, hangs=True)
    lines = Path(__file__).with_name("json-fields.txt").read_text().splitlines()
    promised = {line for line in lines if not line.startswith("#")}
    assert promised <= set(released.keys_of(run))


def test_suffix_chooses_and_any_name_will_do(tern, tmp_path):
    names = ["a,b.JSON", "plain", ",c,,d,", "it's $x.Txt", "again.json", "again.json", "x.json/y"]
    (tmp_path / "x.json").mkdir()
    options = [word for name in names for word in ("--report", name)]
    tern.run([tern.tern_run, *options, "-np", 2, tern.program("hangs"), "unreceived"], cwd=tmp_path)
    starts = {name: (tmp_path / name).read_text()[:1] for name in names}
    assert [name for name, start in starts.items() if start == "{"] == ["a,b.JSON", "again.json"]
    assert [name for name, start in starts.items() if start == "<"] == [
        "plain",
        ",c,,d,",
        "x.json/y",
    ]
    assert "of the time went to waiting" in (tmp_path / "it's $x.Txt").read_text()
    assert len(list(tmp_path.iterdir())) == 6


def test_env_passes_all_files_on(tern, tmp_path):
    script = 'eval "$("$1" --env --report a.txt --report b.json)"; "$2" -np 2 "$3" unreceived'
    words = [tern.tern_info, tern.mpirun, tern.program("hangs")]
    tern.run(["sh", "-ec", script, "sh", *words], cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "b.json"]


def test_any_unwritable_file_stops_the_job_at_its_start(tern, tmp_path):
    command = [tern.tern_run, "--report", "a.txt", "--report", "no/b.json", "-np", 2]
    output = tern.run([*command, tern.program("hangs"), "ring"], cwd=tmp_path, ok=False)
    assert f"{tmp_path}/no/b.json" in output and "No such file or directory" in output


@pytest.mark.parametrize("ranks", [1000, 100000])
def test_large_job(tern, tmp_path, ranks):
    peak = int(tern.run([tern.program("made_up_job"), ranks], cwd=tmp_path))
    assert peak < 110 * 1024
    assert (tmp_path / "job.html").stat().st_size < 400000
    lines = (tmp_path / "job.txt").read_text().splitlines()
    assert len(lines) <= 24 and lines[0].endswith(f"% of that for rank {ranks * 7 // 9}.")
    run = json.loads((tmp_path / "job.json").read_text())
    assert len(run["ranks"]) == ranks
    # It makes all others wait for half of the middle third.
    assert run["late_ranks"][0]["seconds"] / ranks == pytest.approx(100, rel=0.3)


@pytest.mark.parametrize("ranks", [100, 1000, 10000])
def test_chance_accuses_no_rank_of_a_large_job(tern, tmp_path, ranks):
    """Some rank is the last in each step, and there are fewer samples than ranks."""
    tern.run([tern.program("made_up_job"), ranks, "balanced"], cwd=tmp_path)
    assert (tmp_path / "job.txt").read_text().splitlines()[0].endswith("for no rank in particular.")
