"""Files that released versions wrote open whole."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import assert_evasions_replay, evaded
from safetensors.torch import load_file

import feint
from feint import Threat
from feint.attacks.ga2c import GA2C, Policy
from feint.data.stock import TwoLayers
from feint.defences import load_model
from feint.reports.gates import Outcome, comparison_gate

THREAT = Threat(nodes=2, edges=2, access="white-box")


@pytest.fixture(scope="module")
def v1(shared):
    return shared / "released/v1"


@pytest.fixture(scope="module")
def data(v1):
    return feint.load_graph(v1 / "graph.npz")


@pytest.fixture(scope="module")
def model(v1):
    model = TwoLayers("gcn", 86, 2)
    model.load_state_dict(load_file(v1 / "gcn-weights.safetensors"))
    return model.eval()


def test_a_report(v1, data, model, tmp_path):
    saved, report = json.loads((v1 / "report.json").read_text()), feint.Report.load(v1, data)
    assert report.counts == {"evaded": 48, "proved": 1, "missed": 3}
    document = report.to_dict()
    for name in saved.keys() - {"version", "targets", "graph", "budget"}:
        assert document[name] == saved[name]
    pairs = [(saved[name], document[name]) for name in ("graph", "budget")]
    for old, new in [*pairs, *zip(saved["targets"], document["targets"], strict=True)]:
        assert old.items() <= new.items()
    assert report.by_class().targets.sum() == 52 and report.quality is None
    assert "1 is proved safe against 2 fake nodes with 2 edges each" in str(report)
    assert_evasions_replay(report, model, data)
    assert evaded(feint.replay(report, model, data)) == evaded(report)
    assert comparison_gate(feint.compare(report, report), 0).outcome == Outcome.PASSED
    report.save(tmp_path)
    assert feint.Report.load(tmp_path).to_dict() == document


def test_a_hardened_model_and_its_checkpoint(v1, data, tmp_path):
    hardened = load_model(v1 / "hardened.safetensors")
    scores = torch.from_numpy(np.load(v1 / "hardened-scores.npy"))
    torch.testing.assert_close(hardened(data.x, data.edge_index), scores)
    path = shutil.copyfile(v1 / "checkpoint.safetensors", tmp_path / "checkpoint.safetensors")
    report = feint.audit(hardened, data, threat=THREAT, checkpoint=path)
    assert report.counts == {"evaded": 3, "proved": 47, "missed": 2}
    assert "It kept 3 evasions from a checkpoint" in " ".join(report.checks)


def test_a_policy(v1, data, model):
    attack = GA2C(policy=Policy.load(v1 / "policy.safetensors"))
    report = feint.audit(model, data, threat=Threat(edges=2), attacks=[attack])
    assert_evasions_replay(report, model, data)
