"""Checkpoints, workers, and reports that are loaded, compared and replayed."""

import json
import math
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from helpers import assert_evasions_replay, evaded
from scipy.stats import binomtest

import feint
from feint import InputError, Report, Threat
from feint.data import spam_graph, train_stock_model
from feint.harness import cascade
from feint.oracle.ledger import Ledger
from feint.oracle.victim import Victim

THREAT = Threat(edges=2, queries=60, setup_queries=600)


@pytest.fixture(scope="module")
def report(gcn, spam):
    return feint.audit(gcn, spam, threat=THREAT)


def counting(model, calls):
    return lambda x, edge_index: calls.append(len(x)) or model(x, edge_index)


def test_an_audit_that_is_killed_again_and_again_gets_there(
    report, gcn, spam, tmp_path, monkeypatch
):
    monkeypatch.setattr(cascade, "_SECONDS_BETWEEN_RECORDS", 0)
    monkeypatch.setattr(cascade, "_WORK_PER_RECORD", 0)
    ask = Ledger.ask

    def audit(name, most=math.inf):
        """The report, and the queries about targets that it took."""
        asked = []

        def mortal(ledger, edits, setup=False, **options):
            asked.append(len(edits) * (not setup))
            if sum(asked) > most:
                raise KeyboardInterrupt
            return ask(ledger, edits, setup=setup, **options)

        monkeypatch.setattr(Ledger, "ask", mortal)
        return feint.audit(gcn, spam, threat=THREAT, checkpoint=tmp_path / name), sum(asked)

    whole = audit("other")[1]
    for share in (0.3, 0.6, 0.7):
        with pytest.raises(KeyboardInterrupt):
            audit("kept", share * whole)
    resumed, last = audit("kept")
    assert resumed.to_frame().equals(report.to_frame()) and resumed.queries == report.queries
    assert "went on from a checkpoint" in " ".join(resumed.checks) and last < whole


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
    import ray  # Before feint does, so that Ray has already read its switches.

    driver, mark = os.getpid(), tmp_path / "killed"

    def mortal(x, edge_index):
        if os.getpid() != driver and not mark.exists():
            mark.write_text(ray.nodes()[0]["NodeManagerAddress"])
            os.kill(os.getpid(), signal.SIGKILL)
        return gcn(x, edge_index)

    shared = feint.audit(mortal, spam, threat=THREAT, workers=2)
    assert mark.read_text() == "127.0.0.1"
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
        (lambda saved: saved | {"version": 3}, "Upgrade feint"),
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


def test_any_part_of_a_report_that_is_lost_or_mistyped_is_named(report, command, tmp_path):
    saved = json.loads(json.dumps(report.to_dict()))
    saved["targets"] = [next(entry for entry in saved["targets"] if entry["fakes"])]
    totals = {"accuracy", "verdicts", "evasions_by_attack", "queries"}
    entry, path = saved["targets"][0], tmp_path / "report.json"
    parts = [(saved, name) for name in saved.keys() - totals]
    parts += [(holder, name) for holder in (entry, entry["fakes"][0]) for name in holder]
    for holder, name in parts:
        value = holder.pop(name)
        for spoilt in ({}, {name: [[{"a": []}]]}):
            holder |= spoilt
            path.write_text(json.dumps(saved))
            code, _, errors = command("compare", path, path, "--fail-over", "1")
            assert code == 2 and "Traceback" not in errors and str(path) in errors, name
        holder[name] = value


SOURCE = """
import torch
LIMIT = 1
def helper(x): return x.clamp(max=2)
class Model(torch.nn.Module):
    most = 3
    def __init__(self, net):
        super().__init__()
        self.net, self.cap = net, 4
    def forward(self, x, edge_index, top=5):
        return self.net(helper(x).clamp(max=min(LIMIT, self.most, self.cap, top, 6)), edge_index)
"""


def resumed(gcn, spam, path, source):
    exec(source, names := {"__name__": "mine"})
    report = feint.audit(
        names["Model"](gcn).eval(), spam, targets=range(30), attacks=["random"], checkpoint=path
    )
    return next(each for each in report.checks if "checkpoint" in each or each is report.checks[-1])


@pytest.mark.parametrize("number", "123456")
def test_a_checkpoint_keeps_only_evasions_if_any_code_has_changed(gcn, spam, tmp_path, number):
    """No change here shows on a legal row."""
    path = tmp_path / "kept.safetensors"
    resumed(gcn, spam, path, SOURCE)
    assert "went on from a checkpoint" in resumed(gcn, spam, path, SOURCE)
    assert "and nothing else" in resumed(gcn, spam, path, SOURCE.replace(number, "7"))


def test_a_checkpoint_keeps_only_evasions_across_versions(gcn, spam, tmp_path, monkeypatch):
    resumed(gcn, spam, tmp_path / "kept", SOURCE)
    monkeypatch.setattr(feint, "__version__", "99")
    assert "and nothing else" in resumed(gcn, spam, tmp_path / "kept", SOURCE)


def test_a_models_digest_is_the_same_in_another_process():
    script = (
        "import sklearn.ensemble as trees, feint.data as data, feint.harness.fingerprint as f;"
        "graph = data.spam_graph(60); net = data.train_stock_model('gat', graph);"
        "fitted = trees.HistGradientBoostingClassifier(max_iter=2, random_state=0);"
        "fitted.fit(graph.x, graph.y);"
        "print(f.digest_of(lambda x, edges: fitted.predict(x) + net(x, edges)))"
    )
    runs = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in "ab"]
    first, second = (each.communicate()[0].strip() for each in runs)
    assert first == second and len(first) == 64


def test_a_damaged_checkpoint_is_refused(gcn, spam, tmp_path):
    path = tmp_path / "kept.safetensors"
    resumed(gcn, spam, path, SOURCE)
    content = path.read_bytes()
    for spoilt in (
        content[:-1] + b"\x01\x00"[content[-1] :][:1],
        content.replace(b"links", b"lynks"),
    ):
        path.write_bytes(spoilt)
        with pytest.raises(InputError, match="the checkpoint is damaged"):
            resumed(gcn, spam, path, SOURCE)


def test_the_same_seed_gives_the_same_report_on_any_number_of_threads():
    data, threads, found = spam_graph(1500), torch.get_num_threads(), []
    threat = Threat(queries=2, setup_queries=6000)
    for count in (1, 3):
        torch.set_num_threads(count)
        try:
            model = train_stock_model("gcn", data)
            found.append(
                feint.audit(model, data, targets=range(200), threat=threat, attacks=["ga2c"])
            )
            assert torch.get_num_threads() == count
        finally:
            torch.set_num_threads(threads)
    assert found[0].to_dict() | {"seconds": 0} == found[1].to_dict() | {"seconds": 0}


def test_a_time_limit_covers_confirming(gcn, spam, monkeypatch):
    """On a clock where each call of the model takes a tenth of a second."""
    calls = []
    monkeypatch.setattr(time, "time", lambda: len(calls) / 10)
    report = feint.audit(counting(gcn, calls), spam, threat=THREAT, time_limit=16)
    assert 16 < len(calls) / 10 < 1.2 * 16 and report.counts["unknown"]
    assert_evasions_replay(report, gcn, spam)


def test_short_runs_add_up_though_confirming_takes_longer_than_one(
    gcn, spam, tmp_path, monkeypatch
):
    calls, call = [], Victim.__call__
    monkeypatch.setattr(Victim, "__call__", lambda *given: calls.append(1) or call(*given))
    monkeypatch.setattr(time, "time", lambda: len(calls) / 10)
    options = {"attacks": ["random"], "checkpoint": tmp_path / "kept", "time_limit": 6}
    unknown = [feint.audit(gcn, spam, **options).counts["unknown"] for _ in range(4)]
    assert unknown[0] > 0 == unknown[-1]
