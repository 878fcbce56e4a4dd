"""The command line wins over the TOML file, and a section over the top of the file."""

import pytest

import feint
from feint import InputError, Threat
from feint.cli import models
from feint.cli.options import GraphOptions


@pytest.fixture
def settled(command, tmp_path, monkeypatch):
    """Runs `feint audit` up to the audit itself, and gives all that it had settled on."""
    seen = {}
    real_load = GraphOptions.load

    def load(options):
        seen.update(vars(options))
        return real_load(options)

    def named_model(name, weights, *_):
        seen.update(model=name, weights=weights and weights.name)

    def audit(model, data, **arguments):
        seen.update(arguments, names=data.feature_names, data=data)
        raise InputError("far enough")

    monkeypatch.setattr(GraphOptions, "load", load)
    monkeypatch.setattr(models, "named_model", named_model)
    monkeypatch.setattr(feint, "audit", audit)
    monkeypatch.chdir(tmp_path)
    for folder in ("one", "two", "all"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "nodes.csv").write_text("id,age,plan,bad\na,1,free,0\nb,2,pro,1\n")
        (tmp_path / folder / "edges.csv").write_text("source,target,amount\na,b,3\n")
    (tmp_path / "net.py").touch()

    def run(text, options=""):
        model = "" if "model =" in text else 'model = "gcn"\n'
        (tmp_path / "feint.toml").write_text(f'graph = "one"\n{model}{text}')
        seen.clear()
        _, _, errors = command("audit", "--config", tmp_path / "feint.toml", *options.split())
        assert "far enough" in errors
        return seen

    return run


OWN = 'model = "net.py:Net"\nweights = "w.safetensors"'


@pytest.mark.parametrize(
    ("text", "options", "wanted"),
    [
        ("false_positive_rate = 0.05", "--threshold 0", {"threshold": 0}),
        ("[audit]\nthreshold = 2", "--false-positive-rate 0.1", {"false_positive_rate": 0.1}),
        ("threshold = 2\n[audit]\nfalse-positive-rate = 0.1", "", {"false_positive_rate": 0.1}),
        ("threshold = 1\n[audit]\nthreshold = 2", "", {"threshold": 2}),
        ("threshold = 1\n[audit]\nthreshold = 2", "--threshold 3", {"threshold": 3}),
    ],
)
def test_one_way_to_set_the_threshold_is_left(settled, text, options, wanted):
    seen = settled(text, options)
    assert {key: seen[key] for key in ("threshold", "false_positive_rate") if key in seen} == wanted


@pytest.mark.parametrize(
    ("text", "options", "wanted"),
    [
        (OWN, "--model gat", {"model": "gat", "weights": None}),
        (OWN, "--model net.py:Other", {"weights": None}),
        (OWN, "--model ./net.py:Net", {"weights": "w.safetensors"}),
        (
            '[data]\nweights = "w.safetensors"\nmodel = "net.py:Net"',
            "--model a.pt2",
            {"weights": None},
        ),
        (OWN, "--weights other.safetensors", {"weights": "other.safetensors"}),
        ("", "two", {"graph": "two"}),
        ("seed = 3", "--seed 0", {"seed": 0}),
        ("directed = true", "--undirected", {"directed": False}),
        ("undirected = true", "", {"directed": False}),
        ("undirected = true", "--directed", {"directed": True}),
        ('attacks = ["random", "search"]', "--attack ga2c", {"attacks": ["ga2c"]}),
        ('targets = "all"', "", {"targets": None}),
        ('ignore = ["PLAN", "bad"]', "--words plan", {"names": ["age", "plan:free", "plan:pro"]}),
        ('words = "plan"', "--category Plan --column plan", {"names": ["plan=free", "plan=pro"]}),
        ('ignore = "plan"', "--column plan=pro", {"names": ["plan=pro"]}),
        ('columns = ["age", "plan=pro"]', "--ignore plan", {"names": ["age"]}),
        ('columns = ["age", "bad"]', "--label bad", {"names": ["age"]}),
        ('label = "bad"', "--ignore bad", {"label": None}),
    ],
)
def test_the_command_line_wins(settled, text, options, wanted):
    seen = settled(text, options)
    assert {key: seen[key] for key in wanted} == wanted


def test_a_weight_is_not_left_ignored(settled):
    assert settled('ignore = "amount"', "--weight Amount")["data"].edge_weight.tolist() == [3, 3]


TABLE = 'ranges = { Age = [0, 9] }\nwhole = { age = true }\nsums = { "age+bad" = 2 }'


@pytest.mark.parametrize(
    ("text", "options", "wanted"),
    [
        (TABLE, "--rows words", {"rows": "words"}),
        (f'rows = "table"\n{TABLE}', "--features 2", {"features": 2}),
        (TABLE, "--min-features 0", {"min_features": 0}),
        ("features = 3\nmin_features = 1", "--rows table", {"rows": "table"}),
        ('rows = "words"\nfeatures = 3', "--range age=1:2", {"ranges": {"age": (1, 2)}}),
        ('rows = "words"\nmin_features = 3', "--features 2", {"rows": "words", "features": 2}),
        ("features = 2", "--min-features 3", {"min_features": 3}),
        ("features = 5", "--min-features 3", {"features": 5, "min_features": 3}),
        (
            "fixed = { AGE = 5, bad = 0 }",
            "--range age=1:2",
            {"fixed": {"bad": "0"}, "ranges": {"age": (1, 2)}},
        ),
        ('fixed = { plan = "free" }', "--range plan=pro=0:1", {"ranges": {"plan=pro": (0, 1)}}),
        ("range = { Age = [0, 9] }", "--fixed age=30", {"fixed": {"age": "30"}}),
        ("fixed = { Age = 1, bad = 0 }", "--fixed age=2", {"fixed": {"age": "2"}}),
        (f'protected_column = "age"\n{TABLE}', "--ignore age", {}),
        ("fixed = { age = 1, bad = 0 }", "--column bad", {"fixed": {"bad": "0"}}),
        (f"{TABLE}\n[threat]\nfeatures = 2", "", {"features": 2}),
    ],
)
def test_the_threat_keeps_what_does_not_contradict(settled, text, options, wanted):
    nothing = {"protected": [], "fixed": {}, "ranges": {}, "whole": {}, "sums": {}}
    assert settled(text, options)["threat"] == Threat(**nothing | wanted)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("fail_under = 1\nfail-under = 2", "", "'fail-under' sets an option that is already set"),
        ("features = 2\nranges = { age = [0, 1] }", "", "rows cannot be both"),
        ("features = 2\nmin_features = 3", "--nodes 2", "min_features must be at most 2"),
        ("", "--features 2 --range age=0:1", "rows cannot be both"),
    ],
)
def test_equals_that_contradict_are_refused(command, tmp_path, text, options, cause):
    (config := tmp_path / "feint.toml").write_text(text)
    code, _, errors = command("audit", ".", "--model", "gcn", "--config", config, *options.split())
    assert code == 2 and cause in errors
