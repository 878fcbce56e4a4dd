"""Checkpoints, workers, and reports that are loaded, compared and replayed."""

import json
import os
import signal

import pytest
import torch
from helpers import evaded
from scipy.stats import binomtest

import feint
from feint import InputError, Report, Threat
from feint.data import train_stock_model
from feint.harness import cascade

THREAT = Threat(edges=2, queries=60, setup_queries=600)


@pytest.fixture(scope="module")
def report(gcn, spam):
    return feint.audit(gcn, spam, threat=THREAT)


def counting(model, calls, most=None):
    def counted(x, edge_index):
        calls.append(len(x))
        if len(calls) == most:
            raise KeyboardInterrupt
        return model(x, edge_index)

    return counted


def test_an_audit_that_is_killed_again_and_again_gets_there(
    report, gcn, spam, tmp_path, monkeypatch
):
    monkeypatch.setattr(cascade, "_SECONDS_BETWEEN_RECORDS", 0)
    monkeypatch.setattr(cascade, "_WORK_PER_RECORD", 0)
    path, whole, last = tmp_path / "kept.safetensors", [], []
    feint.audit(counting(gcn, whole), spam, threat=THREAT, checkpoint=tmp_path / "other")
    for share in (0.55, 0.7, 0.85):
        with pytest.raises(KeyboardInterrupt):
            feint.audit(
                counting(gcn, [], int(share * len(whole))), spam, threat=THREAT, checkpoint=path
            )
    resumed = feint.audit(counting(gcn, last), spam, threat=THREAT, checkpoint=path)
    assert resumed.to_frame().equals(report.to_frame()) and resumed.queries == report.queries
    assert "checkpoint" in str(resumed) and sum(last) < sum(whole)


def test_time_that_runs_out_can_be_made_up_later(report, gcn, spam, tmp_path):
    options = {"threat": THREAT, "checkpoint": tmp_path / "kept.safetensors"}
    assert feint.audit(gcn, spam, time_limit=0, **options).counts["unknown"]
    feint.audit(gcn, spam, time_limit=report.seconds / 2, **options)
    assert feint.audit(gcn, spam, **options).to_frame().verdict.equals(report.to_frame().verdict)


def test_another_models_checkpoint_is_not_used(gcn, spam, tmp_path):
    def deaf(x, edge_index):
        """As the GCN on the clean graph, but it drops the edges of rows that are not real."""
        real = (x[:, None] == spam.x).all(2).any(1)
        return gcn(x, edge_index[:, real[edge_index].all(0)])

    options = {"targets": range(10), "attacks": ["random"], "checkpoint": tmp_path / "a"}
    assert not evaded(feint.audit(deaf, spam, **options))
    assert evaded(feint.audit(lambda x, edge_index: gcn(x, edge_index), spam, **options))
    (tmp_path / "a").write_text("precious")
    with pytest.raises(InputError, match="cannot be read"):
        feint.audit(gcn, spam, **options)
    assert (tmp_path / "a").read_text() == "precious"


def test_workers_change_no_verdict_even_if_one_is_killed(report, gcn, spam, tmp_path):
    driver, mark = os.getpid(), tmp_path / "killed"

    def mortal(x, edge_index):
        if os.getpid() != driver and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return gcn(x, edge_index)

    shared = feint.audit(mortal, spam, threat=THREAT, workers=2)
    assert mark.exists()
    assert shared.to_frame().equals(report.to_frame()) and shared.queries == report.queries


def test_a_report_loads_back_whole(report, spam, tmp_path):
    report.save(tmp_path)
    loaded, target = Report.load(tmp_path, spam), evaded(report)[0]
    assert loaded.to_dict() == report.to_dict() and str(loaded) == str(report)
    assert loaded.to_frame().equals(report.to_frame())
    assert torch.equal(loaded.attacked(spam.ids[target]).x, report.attacked(target).x)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda saved: saved | {"version": 2}, "Upgrade feint"),
        (lambda saved: saved | {"targets": [{"verdict": "fine"}]}, "not a report"),
        (lambda saved: saved | {"targets": []}, "not a report"),
        (lambda saved: [saved], "not a report"),
    ],
)
def test_a_spoilt_report_is_refused(report, tmp_path, spoil, cause):
    (tmp_path / "report.json").write_text(json.dumps(spoil(report.to_dict())))
    with pytest.raises(InputError, match=cause):
        Report.load(tmp_path)


def test_comparing_and_replaying_on_another_model(report, gcn, spam):
    sage = train_stock_model("sage", spam)
    other = feint.audit(sage, spam, threat=THREAT)
    old, new = (set(each.to_frame().query("verdict == 'survived'").id) for each in (report, other))
    found = feint.compare(report, other)
    assert (set(found.lost), set(found.gained)) == (old - new, new - old)
    assert found.p_value == pytest.approx(binomtest(len(old - new), len(old ^ new)).pvalue)
    assert f"it loses {len(old - new)} and gains {len(new - old)}" in str(found)

    def flips(target):
        attacked = report.attacked(target)
        labels = (sage(each.x, each.edge_index)[target].argmax() for each in (spam, attacked))
        return next(labels) == spam.y[target] != next(labels)

    assert evaded(feint.replay(report, sage, spam)) == list(filter(flips, evaded(report)))


def test_replaying_follows_ids_and_says_what_no_longer_fits(report, gcn, spam):
    order = torch.arange(299, -1, -1)
    frame = feint.replay(report, gcn, spam.subgraph(order)).to_frame()
    assert set(frame.id[frame.verdict == "evaded"]) == {spam.ids[each] for each in evaded(report)}
    wide = report.edits_frame().query("links.str.len() > 1").iloc[0]
    gone = next(name for name in wide.links if name != wide.id)
    later = spam.clone()
    later.ids = [name.replace(gone, "new") for name in spam.ids]
    assert feint.replay(report, gcn, later).to_frame().set_index("id").verdict[wide.id] == "unknown"
