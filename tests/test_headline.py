"""The first line, the figures for each class, and the gates."""

import numpy as np
import pytest
import torch
from helpers import evaded
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score
from torch_geometric.data import Data

import feint
from feint import InputError, ModelError, Threat
from feint.harness.quality import quality
from feint.reports.gates import Outcome, audit_gate, comparison_gate

SIZE, QUICK = 600, Threat(edges=1, queries=30, setup_queries=0)


@pytest.fixture(scope="module")
def market():
    """One account in 25 is fraud. Column 0 tells which, and column 1 vouches for a neighbour."""
    nodes, random = torch.arange(SIZE), torch.Generator().manual_seed(0)
    y = (nodes % 25 == 0).long()
    signal = y + 0.2 * torch.randn(SIZE, generator=random)
    x = torch.stack([signal, (nodes == 2).float()], 1)
    masks = {f"{name}_mask": nodes % 3 == i for i, name in enumerate(["train", "val", "test"])}
    return Data(x=x, y=y, edge_index=torch.tensor([[2, 3], [3, 2]]), **masks)


def logits(x, edge_index, trust=20, bias=0.5):
    vouched = torch.zeros(len(x)).index_add(0, edge_index[1], x[edge_index[0], 1])
    return torch.stack([0 * vouched, 5 * (x[:, 0] - bias) - trust * vouched], 1)


def audit(model, data, **options):
    return feint.audit(model, data, **{"threat": QUICK} | options)


def first_line(report):
    return str(report).splitlines()[0]


@pytest.fixture(scope="module")
def report(market):
    return audit(logits, market)


def test_the_rare_class_leads_and_decides_the_gate(report, market):
    right = (logits(market.x, market.edge_index).argmax(1) == market.y).double()
    clean = [float(right[market.test_mask & (market.y == each)].mean()) for each in (0, 1)]
    table = report.by_class()
    assert table.targets.tolist() == [192, 8] and table.clean.tolist() == pytest.approx(clean)
    assert (
        table.attacked.tolist() == pytest.approx([clean[0], 0]) and report.attacked_accuracy > 0.9
    )
    assert first_line(report).startswith(
        "Fake nodes changed 8 of 8 right answers for class 1 (100%): its recall falls from "
        "100.0% to 0.0%"
    )
    decision = audit_gate(report.to_dict(), 90)
    assert decision.outcome == Outcome.FAILED and "0.0% of class 1" in decision.reason
    assert "proved" not in str(report) and "Proved" not in report._repr_html_()


@pytest.mark.parametrize(
    "squash", [lambda s: s, lambda s: s.softmax(1), lambda s: s.log_softmax(1)]
)
def test_a_false_positive_rate_for_two_classes_is_set_on_held_out_nodes(market, squash):
    report = audit(lambda *given: squash(logits(*given)), market, false_positive_rate=0.1)
    risks = logits(market.x, market.edge_index).softmax(1)[:, 1]
    flagged, honest = risks >= report.threshold - 1e-7, market.y == 0
    assert (
        report.quality["false_positive_rate"]
        == 19 / 192
        == pytest.approx(float(flagged[market.val_mask & honest].float().mean()), abs=0.006)
    )
    on_test = report.to_dict()["test_quality"]["false_positive_rate"]
    assert on_test == pytest.approx(float(flagged[market.test_mask & honest].float().mean()))
    assert f"recall falls from 100.0% to 0.0%, at {on_test:.1%} false positives" in first_line(
        report
    )
    assert "attacked recall" in str(report) and "accuracy" not in str(report)
    for row in report.to_frame().itertuples():
        attacked = report.attacked(row.target)
        after = logits(attacked.x, attacked.edge_index).softmax(1)[row.target, 1]
        assert row.score == pytest.approx(float(risks[row.target]), 1e-4)
        assert row.attacked_score == pytest.approx(float(after), 1e-4)


def test_without_validation_nodes_the_rate_is_set_outside_training(market):
    data = market.clone()
    data.val_mask = None
    report = audit(logits, data, false_positive_rate=0.1)
    assert report.quality["false_positive_rate"] == 38 / 384
    data.train_mask = torch.ones(SIZE)
    with pytest.raises(InputError, match="not trained on"):
        audit(logits, data, false_positive_rate=0.1)


def test_scores_without_a_threshold_are_those_of_the_clean_answer(report, market):
    frame, clean = report.to_frame(), logits(market.x, market.edge_index)
    assert frame.score.tolist() == clean[frame.target.tolist()].amax(1).tolist()
    row = frame.set_index("target").loc[target := evaded(report)[0]]
    attacked = report.attacked(target)
    assert row.attacked_score == logits(attacked.x, attacked.edge_index)[target, row.label]
    assert frame.attacked_score.isna().equals(frame.verdict == "missed")


def test_unlabelled_nodes_do_not_count_towards_recall(market):
    data = market.clone()
    data.y = market.y.masked_fill(torch.arange(SIZE) % 10 == 1, -1)
    assert audit(logits, data, threshold=0.5).by_class().targets.to_dict() == {1: 8}
    assert audit(logits, data).by_class().targets.to_dict() == {0: 172, 1: 8, -1: 20}


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-1, 1)), max_size=30))
def test_quality_is_scikit_learns(nodes):
    risks, truth = torch.tensor([(1, 0), (2, 1), *nodes]).T
    found = quality(risks.float(), risks >= 3, truth)
    risks, truth = risks[truth >= 0].numpy(), truth[truth >= 0].numpy()
    assert list(found.values()) == pytest.approx(
        [
            roc_auc_score(truth, risks),
            average_precision_score(truth, risks),
            np.mean(risks[truth == 1] >= 3),
            np.mean(risks[truth == 0] >= 3),
        ]
    )


@pytest.mark.parametrize("threshold", [None, 0.5])
@pytest.mark.parametrize(("bias", "words"), [(-99, "flags everyone"), (99, "flags no one")])
def test_a_model_with_one_answer_fails_any_gate(market, bias, words, threshold):
    report = audit(lambda *given: logits(*given, bias=bias), market, threshold=threshold)
    assert words in first_line(report)
    assert audit_gate(report.to_dict(), 0).outcome == Outcome.FAILED


def test_the_first_line_says_when_the_figures_mean_little(report, market):
    deaf = audit(lambda *given: logits(*given, trust=0), market)
    assert first_line(deaf).startswith("No edit moved any score")
    assert first_line(audit(logits, market, time_limit=0)).startswith("The audit is unfinished")
    assert first_line(feint.replay(report, logits, market)).startswith("This is only a replay")


def test_proved_comes_with_its_threat(gcn, spam):
    threat = Threat(edges=2, access="white-box", protected="target", queries=5, setup_queries=0)
    report = feint.audit(gcn, spam, targets=range(20), threat=threat)
    against = "against 1 fake node with 2 edges (none to the target, up to 12 words)"
    safe = report.to_frame().query("verdict == 'proved'").target.iloc[0]
    for text in (first_line(report), report.explain(safe), report._repr_html_()):
        assert against in text
    assert against in str(feint.compare(report, report))


@pytest.mark.parametrize(
    ("unknown", "gate", "code"), [(0, None, 0), (1, None, 3), (2, 50, 0), (2, 70, 3), (2, 71, 1)]
)
def test_unknown_targets_decide_a_gate_only_if_they_could_change_it(report, unknown, gate, code):
    verdicts = ["survived"] * 5 + ["unknown"] * unknown + ["evaded"] * (5 - unknown)
    document = report.to_dict()
    targets = [document["targets"][0] | {"verdict": verdict} for verdict in verdicts]
    assert audit_gate(feint.Report(document | {"targets": targets}).to_dict(), gate).outcome == code


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"protected": "target"}, "target is protected"),
        ({"protected": [5]}, "which nodes are protected"),
        ({"queries": 29}, "queries (30, then 29)"),
        ({"setup_queries": 9}, "setup_queries"),
        ({"ranges": {1: (0, 0)}}, "ranges"),
        ({"access": "labels"}, "access"),
        ({"threshold": 0.4}, "given as 0.5, then given as 0.4"),
        ({"threshold": None, "false_positive_rate": 0.05}, "5% false positives on held-out"),
        ({"attacks": ["random"]}, "attacks"),
    ],
)
def test_a_gate_on_unlike_threats_is_bad_input(market, change, named):
    options = {n: change[n] for n in ("threshold", "false_positive_rate", "attacks") if n in change}
    fields = vars(QUICK) | {name: change[name] for name in change.keys() - options.keys()}
    new = audit(logits, market, threat=Threat(**fields), **{"threshold": 0.5} | options)
    found = feint.compare(audit(logits, market, threshold=0.5), new)
    assert first_line(found).startswith("The threats differ") and named in found.warnings[0]
    with pytest.raises(InputError, match="same threat"):
        comparison_gate(found, 100)


def test_new_accounts_and_another_architecture_leave_the_threat_alike(gcn, spam):
    def audited(model, size, protected):
        threat = Threat(edges=2, access="white-box", protected=protected, setup_queries=0)
        data = spam.subgraph(torch.arange(size))
        return feint.audit(model, data, targets=range(4), threat=threat)

    old = audited(gcn, 280, [10, 11])
    assert not feint.compare(
        old, audited(lambda *given: 2 * gcn(*given), 300, [10, 11, 290])
    ).differences
    assert feint.compare(old, audited(gcn, 300, [10, 11, 2])).differences


@pytest.mark.parametrize(
    ("old", "new", "threshold", "reason"),
    [
        ({"trust": 0}, {}, None, "class 1 that hold under attack fell by 100.0"),
        ({}, {"bias": 1.1}, 0.5, "with no attack fell"),
        ({}, {"bias": 0.2}, 0.5, "false-positive rate rose"),
        ({}, {"trust": 0}, 0.5, ""),
    ],
)
def test_what_fails_a_comparison(market, old, new, threshold, reason):
    reports = [
        audit(lambda *given, fields=fields: logits(*given, **fields), market, threshold=threshold)
        for fields in (old, new)
    ]
    decision = comparison_gate(feint.compare(*reports), 5)
    assert decision.outcome == bool(reason) and reason in decision.reason


def test_a_replay_keeps_to_the_protected_nodes(market):
    def audited(data):
        threat = Threat(**vars(QUICK) | {"protected": [feint.core.threat.MarkedIn("verified"), 7]})
        return audit(logits, data, threat=threat)

    data = market.clone()
    data.x = torch.cat([data.x, torch.zeros(SIZE, 1)], 1)
    data.feature_names = ["signal", "trusted", "verified"]
    old, later = audited(data), data.clone()
    later.x[target := evaded(old)[0], 2] = 1
    again = feint.replay(old, logits, later)
    assert evaded(again) == evaded(old)[1:] and "not legal on this graph" in again.explain(target)
    assert again.to_dict()["budget"]["protected"]["nodes"] == [7]


@pytest.mark.parametrize("kind", [torch.uint8, torch.long, torch.float32])
def test_a_mask_of_any_dtype_is_a_mask(market, kind):
    def audited(convert):
        data = market.clone()
        for name in ("train_mask", "val_mask", "test_mask"):
            data[name] = convert(data[name])
        threat = Threat(**vars(QUICK) | {"protected": convert(torch.arange(SIZE) < 300).numpy()})
        return audit(logits, data, threat=threat, false_positive_rate=0.1)

    found, expected = audited(lambda mask: mask.to(kind)), audited(lambda mask: mask)
    assert found.to_frame().equals(expected.to_frame()) and found.threshold == expected.threshold
    assert min(evaded(found)) >= 300


def test_text_classes_need_their_order_for_a_threshold(market):
    import pandas as pd

    labels = ["fraud" if each else "legit" for each in market.y]
    nodes = pd.DataFrame({"id": range(SIZE), "a": market.x[:, 0], "b": 0, "label": labels})
    tables = nodes, pd.DataFrame({"source": [0], "target": [1]})
    with pytest.raises(InputError, match="which label is honest"):
        audit(logits, feint.load_graph(tables), threshold=0.5)
    report = audit(logits, feint.load_graph(tables, classes=["legit", "fraud"]), threshold=0.5)
    assert {labels[each] for each in report.to_frame().target} == {"fraud"}


@pytest.mark.parametrize("size", [SIZE, SIZE + 1])
def test_a_model_that_exits_is_an_error(market, size):
    def model(x, edge_index):
        if len(x) == size:
            raise SystemExit(0)
        return logits(x, edge_index)

    with pytest.raises(ModelError, match=r"sys\.exit\(0\)"):
        audit(model, market)


def test_masks_of_several_splits_matter_only_to_a_false_positive_rate(market):
    data = market.clone()
    data.train_mask = market.train_mask[:, None].repeat(1, 10)
    assert audit(logits, data).quality is None
    with pytest.raises(InputError, match=r"data\.train_mask is a mask of shape"):
        audit(logits, data, false_positive_rate=0.05)
