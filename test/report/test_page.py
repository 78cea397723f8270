"""The report's page, as a real browser reads it."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

MARKUP = '</td><img src=x onerror=alert(1)>&amp;"'
QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append(tag)
        assert not {"src", "href"} & dict(attributes).keys()

    def handle_data(self, text):
        self.texts.append(text)

    def row(self, name):
        at = self.texts.index(name)
        return self.texts[at + 1 : at + 3]

    def has(self, pattern):
        return any(re.search(pattern, text) for text in self.texts)


def in_browser(path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    command = ["chromium", *QUIET.split(), f"--user-data-dir={path.parent}/profile"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + ["--dump-dom", path.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True)
    return Page(done.stdout)


def report(build, folder, case, *options, program=None, ranks=2, **more):
    command = [build.tern_run, "--report", "my run.html", *options, "-np", ranks]
    return build.run([*command, program or build.program("reported"), case], cwd=folder, **more)


def test_figures_and_names(sanitized, tmp_path):
    program = shutil.copy(sanitized.program("reported"), tmp_path / "<b>app")
    report(sanitized, tmp_path, "ring_with_markup", "--wdir", "/", program=program, ranks=5)
    page = in_browser(tmp_path / "my run.html")
    assert not {"img", "b", "script"} & set(page.elements)
    assert page.row(MARKUP) == ["50", "9.3 MiB"]
    assert page.texts.count("A run of <b>app") == 2
    assert page.has(r"^rank 4 to rank 0: 3\.1 MiB in 1\d messages")
    assert page.row("up to 64 KiB") == ["10", "640 KiB"]
    assert page.row("shm")[1] == "9.3 MiB"
    assert page.has("Nothing in these numbers")


def test_chosen_protocols(tern, tmp_path):
    report(tern, tmp_path, "ring_with_markup", "--mca", "pml_tern_protocol", "alternate")
    page = Page((tmp_path / "my run.html").read_text())
    # Rank 0 sends ten medium messages, which are never split, and rank 1 ten long ones.
    assert page.row("copy: through shared memory") == ["9", "832 KiB"]
    assert page.row("get: read by the receiver") == ["8", "704 KiB"]
    assert page.row("split: half by each side") == ["3", "384 KiB"]


@pytest.mark.parametrize("transport", ["tcp", "ompi_tcp"])
def test_advice(tern, tmp_path, transport):
    report(tern, tmp_path, "last_first", "--transports", transport)
    page = Page((tmp_path / "my run.html").read_text())
    assert page.row(transport)[1].endswith(" MiB")
    assert page.has(r"Rank 1 had to keep up to 15\.\d MiB")
    assert page.has("went through a network between ranks of one node")
    assert not page.has("Nothing in these numbers")


@pytest.mark.parametrize("hangs", [False, True])
def test_markup_in_functions_files_and_communicators(reported, compiled, hangs):
    run = reported(compiled("mpicxx", "markup.cc", "-g"), *["hangs"] * hangs, hangs=hangs)
    page = in_browser(run.page)
    assert not {"img", "b", "script"} & set(page.elements)
    call = r"MPI_Barrier, called by .*meet<script>.* at <img src=x onerror=alert\(1\)>\.cc:100"
    assert page.has(f"The ranks waited longest in {call}") and page.has(f"^{call}$")
    assert page.has("% of that for rank 1") and page.has(
        r"^from .*, with rank 1 late: \d+% waiting"
    )
    assert page.has('^</pre><b>"')
    assert page.has('Rank 0 waits .* on </pre><b>"') == hangs


def test_ten_thousand_ranks(sanitized, tmp_path):
    sanitized.run([sanitized.program("made_up_job"), 10000], cwd=tmp_path)
    page = in_browser(tmp_path / "job.html")
    assert page.has("% of that for rank 7777") and page.has("^ranks 0-7776, 7778-9999$")
    assert page.has("A row or column stands for 100 ranks") and page.has("Rank 0 sent")
    assert page.elements.count("rect") <= 100 * 100 + 2 * 3 * 100 + 3
    assert page.elements.count("tr") < 90
    assert page.has("^<i>node")


def test_unwritable_file_stops_the_job_at_its_start(tern, tmp_path):
    (tmp_path / "my run.html").mkdir()
    assert "it is not a plain file" in report(tern, tmp_path, "variables", ok=False)
    mca = {"pml_tern_report": "no/folder.html"}
    output = tern.job("reported", mca=mca, cwd=tmp_path, ok=False)
    assert f"{tmp_path}/no/folder.html" in output and "No such file or directory" in output


def test_failed_job_leaves_an_earlier_page(tern, tmp_path):
    (tmp_path / "my run.html").write_text("earlier")
    report(tern, tmp_path, "no_such_case", ok=False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_performance_variables(tern):
    tern.job("reported", "variables", mca={"pml_tern_medium_limit": "32k"})


@pytest.mark.parametrize("asking", [0, 1])
def test_rank_0_decides_whether_there_is_a_report(tern, tmp_path, asking):
    page = tmp_path / "report.html"
    wishes = [{"OMPI_MCA_pml_tern_report": page} if rank == asking else {} for rank in range(3)]
    rank = [*tern.by_rank(wishes), tern.program("traffic"), "single"]
    output = tern.run([tern.tern_run, "-np", 3, *rank], env={"TRAFFIC_ROUNDS": "2"}, timeout=40)
    assert page.exists() == (asking == 0)
    assert asking == 0 or "pml_tern_report" in output
