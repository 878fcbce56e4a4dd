import json
from xml.etree import ElementTree

import pytest
import torch
from helpers import evaded
from scipy.stats import binomtest

import feint
from feint import InputError, Threat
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
    assert document["version"] == 1
    saved = [
        [entry[key] for key in ("target", "verdict", "queries")] for entry in document["targets"]
    ]
    assert saved == frame[["id", "verdict", "queries"]].to_numpy().tolist()
    assert "<script>'" not in files["report.html"] and "://" not in files["report.html"]
    suite = ElementTree.fromstring(files["junit.xml"])
    assert len(suite.findall(".//failure")) == len(evaded(report))
    assert suite.find(".//testcase").get("name").startswith("<script>'\"&")
