"""The runs that the tables and figures need. Each is kept on disk, so the work can be resumed."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from feint.attacks.baselines import BASELINES
from feint.attacks.ga2c import GA2C, Policy, Settings
from feint.core.errors import InputError
from feint.core.files import write_atomically
from feint.core.threat import Threat
from feint.data import load_benchmark, train_stock_model
from feint.harness.audit import audit
from feint.reports.report import Report

_VERSION = 1
ABLATIONS: dict[str, dict[str, Any]] = {
    "whole": {},
    "without Gumbel sampling": {"gumbel": False},
    "accuracy reward": {"reward": "accuracy"},
    "without the prior": {"adjacency_prior": False},
}


@dataclass(frozen=True)
class Trial:
    """Edges and words are multiples of the paper's budgets: the mean degree and the mean count."""

    attack: str = "ga2c"
    nodes: int = 1
    edges: float = 1.0
    words: float = 1.0
    variant: str = "whole"

    @property
    def name(self) -> str:
        return "_".join(map(str, asdict(self).values())).replace(" ", "-")


SWEEPS = {
    "nodes": [Trial(nodes=count) for count in (1, 2, 3, 4)],
    "edges": [Trial(edges=times) for times in (0.5, 1.0, 2.0, 2.5)],
    "words": [Trial(words=times) for times in (0.5, 1.0, 1.5, 2.0)],
}


def all_trials() -> list[Trial]:
    table_1 = [Trial(attack, nodes) for nodes in (1, 2, 3) for attack in ("ga2c", *BASELINES)]
    table_3 = [Trial(nodes=3, variant=variant) for variant in ABLATIONS]
    return list(dict.fromkeys([*table_1, *table_3, *(t for each in SWEEPS.values() for t in each)]))


@dataclass(frozen=True)
class Bench:
    """One benchmark and one seed: a victim, and a folder of finished trials."""

    out: Path
    dataset: str
    seed: int
    epochs: int
    data_dir: Path | None

    @property
    def folder(self) -> Path:
        return self.out / "runs" / f"{self.dataset}-seed{self.seed}-epochs{self.epochs}"

    @cached_property
    def data(self) -> Any:
        return load_benchmark(self.dataset, self.data_dir)

    @cached_property
    def model(self) -> Any:
        return train_stock_model("gcn", self.data, self.seed)

    def result(self, trial: Trial) -> dict[str, Any]:
        """The trial's figures, from disk if it has been run."""
        path = self.folder / f"{trial.name}.json"
        if not path.exists():
            report = self.audit(trial)
            figures = {
                "version": _VERSION,
                "clean": 100 * report.clean_accuracy,
                "attacked": 100 * report.attacked_accuracy,
                "seconds": report.seconds,
            }
            write_atomically(path, json.dumps(figures))
        try:
            figures = json.loads(path.read_text())
        except ValueError as error:
            raise InputError(f"{path}: {error}. Delete it to run that trial again") from error
        if figures.get("version") != _VERSION:
            raise InputError(f"{path}: this feint reads version {_VERSION} of such files")
        return figures

    def audit(self, trial: Trial, trained: bool = False) -> Report:
        """Every attack gets one episode's queries a target, as in the paper."""
        data, saved = self.data, self.folder / f"{replace(trial, attack='ga2c').name}.safetensors"
        edges = round(trial.edges * round(data.num_edges / data.num_nodes))
        words = int(trial.words * int(data.x.count_nonzero() / data.num_nodes))
        threat = Threat(
            nodes=trial.nodes,
            edges=edges,
            rows="words",
            features=words,
            min_features=words,
            queries=trial.nodes * edges,
        )
        policy = Policy.load(saved) if trained or trial.attack != "ga2c" else None
        learner = GA2C(Settings(most_epochs=self.epochs, **ABLATIONS[trial.variant]), policy=policy)
        attack = learner if trial.attack == "ga2c" else BASELINES[trial.attack](policy)
        report = audit(self.model, data, threat=threat, attacks=[attack], seed=self.seed)
        if policy is None and learner.policy is not None and trial == Trial(nodes=trial.nodes):
            learner.policy.save(saved)
        return report
