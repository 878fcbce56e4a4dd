import json
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from feint.cli.audit import exit_code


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


@pytest.mark.parametrize(
    ("unknown", "gate", "code"), [(0, None, 0), (1, None, 3), (2, 50, 0), (2, 70, 3), (2, 71, 1)]
)
def test_exit_codes(unknown, gate, code):
    report = SimpleNamespace(counts=Counter(survived=5, unknown=unknown, evaded=5 - unknown))
    assert exit_code(report, gate) == code


def test_help_does_not_import_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "feint", "--help"],
        capture_output=True,
        text=True,
    )
    assert "audit" in done.stdout and "torch" not in done.stderr
