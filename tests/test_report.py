import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import torch
from bs4 import BeautifulSoup
from helpers import evaded
from scipy.stats import binomtest

import feint
from feint import InputError, Threat
from feint.reports.breakdowns import against_budget, exposure
from feint.reports.rates import rate

ODD = "<script>'\"&\x01名"


@pytest.fixture(scope="module")
def report(gcn, spam):
    data = spam.clone()
    data.ids = [ODD + name for name in data.ids]
    data.feature_names = [ODD + name for name in data.feature_names]
    return feint.audit(gcn, data, threat=Threat(nodes=2, queries=40), attacks=["random"])


@pytest.mark.parametrize(("count", "total"), [(0, 10), (7, 10), (812, 1000), (5, 5)])
def test_intervals_are_wilsons(count, total):
    interval, ours = binomtest(count, total).proportion_ci(method="wilson"), rate(count, total)
    assert (ours["low"], ours["high"]) == pytest.approx(interval, abs=1e-6)


def test_the_views_of_an_edit_agree(report, spam):
    target = evaded(report)[0]
    edit, attacked = report.edit(target), report.attacked(target)
    assert torch.equal(attacked.x, torch.cat([spam.x, edit.rows]))
    assert torch.equal(attacked.edge_index, torch.cat([spam.edge_index, edit.edges], 1))
    assert attacked.y[300:].tolist() == [-1] * len(edit.rows)
    fakes = report.edits_frame().query("target == @target")
    assert [len(row) for row in fakes.row] == edit.rows.count_nonzero(1).tolist()
    assert fakes.links.iloc[0] == [fakes.id.iloc[0]] == [ODD + spam.ids[target]]
    assert spam.ids[target] in report.explain(target)


def test_a_target_without_an_edit(report):
    safe = report.to_frame().query("verdict == 'survived'").target.iloc[0]
    with pytest.raises(InputError, match="its verdict is survived"):
        report.edit(safe)


def test_the_summary_states_the_result_and_the_threat(report):
    text = " ".join(str(report).split())
    assert f"attacked accuracy {(report.to_frame().verdict == 'survived').mean():.1%}" in text
    assert "at most 2 fake nodes" in text and "6 to 12 words" in text and "overlay" in text


def test_saved_files_keep_names_as_text(report, tmp_path):
    report.save(tmp_path / "new")
    frame, files = report.to_frame(), {p.name: p.read_text() for p in (tmp_path / "new").iterdir()}
    assert set(files) == {"report.json", "report.html", "junit.xml"}
    document = json.loads(files["report.json"])
    assert document["version"] == 2
    saved = [
        [entry[key] for key in ("target", "verdict", "queries")] for entry in document["targets"]
    ]
    assert saved == frame[["id", "verdict", "queries"]].to_numpy().tolist()
    assert "<script>'" not in files["report.html"] and "://" not in files["report.html"]
    suite = ElementTree.fromstring(files["junit.xml"])
    assert len(suite.findall(".//failure")) == len(evaded(report))
    assert suite.find(".//testcase").get("name").startswith("<script>'\"&")


def test_a_notebook_gets_the_page_in_a_sandbox(report):
    frame = BeautifulSoup(report._repr_html_(), "html.parser").iframe
    assert frame["sandbox"] == ["allow-scripts"]
    assert "Who is exposed" in frame["srcdoc"]


def test_a_terminal_gets_no_control_characters(report):
    assert "\\x01名" in report.explain(evaded(report)[0]) and "\x01" not in str(report)


def test_the_breakdowns_count_what_the_frame_does(report):
    frame, document = report.to_frame().query("verdict != 'missed'"), report.to_dict()
    fell = frame.verdict == "evaded"
    lines = {line["name"]: line["share"] for line in exposure(document)["Degree"]}
    assert lines["4 to 7"] == pytest.approx(fell[frame.degree.between(4, 7)].mean())
    assert against_budget(document)["Fakes"][-1]["share"] == pytest.approx(fell.mean())
    words = [word for row in report.edits_frame().row for word in row]
    worst = document["damage"][0]
    assert worst["fakes"] == pytest.approx(words.count(worst["column"]) / len(report.edits_frame()))


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_in_a_browser_with_10_000_targets(report, tmp_path):
    document = report.to_dict()
    entries = [entry for entry in document["targets"] if entry["fakes"]]
    hostile = "</script><img src=x onerror=\"document.title='run'\">=1+1"
    many = [
        entries[i % len(entries)] | {"target": f"{hostile}{i}", "node": i} for i in range(10_000)
    ]
    feint.Report(document | {"targets": many}).save(tmp_path)
    user = 'get("search").value = "+199"; get("search").oninput(); get("next").click();'
    page = tmp_path / "report.html"
    page.write_text(page.read_text().replace("</body>", f"<script>{user}</script></body>"))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (os.geteuid() == 0)
    options = [*(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run(["chromium", *options, page.as_uri()], capture_output=True, timeout=100)
    shown = BeautifulSoup(done.stdout.decode(), "html.parser")
    assert shown.title.text == "feint audit" and not shown.find("img")
    assert "10,000 of 10,000" in shown.h1.text
    assert shown.find(id="place").text == "7 to 12 of 111"
    assert len(shown.select(".card svg circle.target")) == 6
    assert f"{hostile}995" in shown.select_one(".card p").text
    assert ODD in shown.find(id="damage").text
