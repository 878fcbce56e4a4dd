import json
import re
import subprocess
import sys

import pytest
import torch

import feint
from feint.cli.models import named_model
from feint.defences import adversarial
from feint.harness.fingerprint import digest_of


def test_the_demo_tells_an_evasion_and_writes_a_report(command, tmp_path):
    code, out, _ = command("demo", "--out", tmp_path)
    assert code == 0
    assert "it says honest" in out and "Fake 1 links to user" in out
    assert json.loads((tmp_path / "report.json").read_text())["verdicts"]["evaded"] > 0


def test_auditing_a_benchmark(command, shared, tmp_path):
    options = ["--model", "gcn", "--attack", "random", "--queries", "5", "--fail-under", "90"]
    folder = shared / "data/graphs/planetoid"
    assert command("audit", "cora", *options, "--data-dir", folder, "--out", tmp_path)[0] == 1
    accuracy = json.loads((tmp_path / "report.json").read_text())["accuracy"]
    assert accuracy["attacked"]["share"] < accuracy["clean"]["share"] > 0.78


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("audit mars --model gcn", "cora, citeseer"),
        ("audit cora --model gcn --nodes 0", "at least 1"),
    ],
)
def test_bad_input_exits_with_two(command, arguments, cause):
    code, _, error = command(*arguments.split())
    assert code == 2 and cause in error


def test_help_does_not_import_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "feint", "--help"],
        capture_output=True,
        text=True,
    )
    assert "audit" in done.stdout and "torch" not in done.stderr


MODELS = """
import numpy as np
import torch
from torch_geometric.nn import GCNConv

def in_numpy(x, edge_index):
    total = x[:, 0].copy()
    np.add.at(total, edge_index[1], x[edge_index[0], 0])
    return total

def deaf_to_gains(x, edge_index):
    return in_numpy(x.clip(min=0), edge_index)

class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GCNConv(2, 2)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A ring in which every third node is bad, under ids that are hard to keep as text."""
    ids = [f"=<b>'{i:03}" for i in range(60)]
    nodes = (
        f"{name};{3 * (i % 3 == 0) - i % 2};{i % 5},5;{'yes' if i % 3 == 0 else 'no'}"
        for i, name in enumerate(ids)
    )
    (tmp_path / "nodes.csv").write_text("\n".join(["ID;risk;<i>;Bad", *nodes]))
    edges = (f"{name}\t{ids[i - 3]}" for i, name in enumerate(ids))
    (tmp_path / "edges.tsv").write_text("\n".join(["source\ttarget", *edges]))
    (tmp_path / "mine.py").write_text(MODELS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


QUICK = ["--label", "bad", "--queries", "12", "--setup-queries", "0"]


def saved(folder):
    return json.loads((folder / "report.json").read_text())


def test_a_numpy_function_with_a_threshold_and_a_gate(command, folder):
    options = ["audit", ".", "--model", "mine.py:in_numpy", "--threshold", "6.5", *QUICK]
    assert command(*options, "--targets", "all", "--fail-under", "60", "--out", "a")[0] == 1
    entries = saved(folder / "a")["targets"]
    assert [entry["target"] for entry in entries] == [f"=<b>'{i:03}" for i in range(0, 60, 3)]
    # Sums are 7 and 8 in turn, and a fake's risk is at least -1.
    assert [entry["verdict"] for entry in entries] == ["evaded", "survived"] * 10
    assert sorted(each.name for each in (folder / "a").iterdir()) == [
        "junit.xml",
        "report.html",
        "report.json",
    ]
    (folder / "ids.csv").write_text("id\n=<b>'000\n=<b>'003\n")
    narrow = ["--targets", "ids.csv", "--fail-under", "100", "--out", "b"]
    assert command(*options, *narrow, "--protected", "target")[0] == 0
    code, _, errors = command("compare", "b", "a", "--fail-over", "10")
    assert code == 2 and "whether the target is protected" in errors
    assert command(*options, *narrow, "--model", "mine.py:deaf_to_gains", "--out", "c")[0] == 0
    assert command("compare", "c", "a", "--fail-over", "10")[0] == 1
    assert command("compare", "a", "c", "--fail-over", "0")[0] == 0
    assert command(*options, *narrow, "--time-limit", "0")[0] == 3
    code, _, errors = command("replay", "a", ".", "--model", "mine.py:in_numpy", "--out", "a")
    assert code == 2 and "one of the inputs" in errors


def test_hardened_weights_and_an_exported_model(command, folder, monkeypatch):
    monkeypatch.setattr(adversarial, "_STEPS", 5)
    assert command("harden", ".", "--label", "bad", "--model", "mine.py:Own")[0] == 0
    weights = ["--model", "mine.py:Own", "--weights", "hardened.safetensors"]
    assert command("audit", ".", *weights, *QUICK, "--out", "a")[0] == 0
    code, _, errors = command("audit", ".", *weights, *QUICK, "--column", "<i>", "--column", "risk")
    assert code == 2 and "trained with the column 'risk'" in errors

    data = feint.load_graph(".", label="bad")
    model = named_model("mine.py:Own", folder / "hardened.safetensors", data, 0)
    sizes = {0: torch.export.Dim.AUTO}, {1: torch.export.Dim.AUTO}
    for name, shapes in [("any.pt2", sizes), ("one.pt2", None)]:
        torch.export.save(
            torch.export.export(model, (data.x, data.edge_index), dynamic_shapes=shapes), name
        )
    assert command("audit", ".", "--model", "any.pt2", *QUICK, "--out", "b")[0] == 0
    assert saved(folder / "b")["verdicts"] == saved(folder / "a")["verdicts"]
    first, second = (digest_of(named_model("any.pt2", None, data, 0)) for _ in range(2))
    assert first is not None and first == second
    code, _, errors = command("audit", ".", "--model", "one.pt2", *QUICK)
    assert code == 2 and "dynamic_shapes" in errors


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--model mine.py:absent", "no attribute 'absent'"),
        ("--model absent.py:name", "not a file"),
        ("--model nodes.csv", "file.py:name"),
        ("--model gcn --label worse", "no column 'worse'"),
        ("--model gcn", "needs data.y|label"),
        ("--model mine.py:Own --fixed risk", "--fixed cannot be"),
        ("--model mine.py:Own --fixed size=1", "the column 'size'"),
        ("--model mine.py:Own --protected nobody", "'nobody', which is not a node's id"),
        ("--model mine.py:Own --config mine.py", "mine.py: "),
        ("--model mine.py:Own --config odd.toml", "'fakes' is not an option"),
    ],
)
def test_bad_options_are_named(command, folder, options, cause):
    (folder / "odd.toml").write_text("[threat]\nfakes = 2")
    code, _, errors = command("audit", ".", *options.split())
    assert code == 2 and re.search(cause, errors)
