"""A docket on disk, so that a killed audit can go on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from feint.core.edits import Edits, Rows
from feint.core.errors import InputError, RuleError
from feint.core.ragged import where
from feint.core.threat import Threat
from feint.core.weights import load_weights, save_weights
from feint.harness.docket import Docket
from feint.harness.examiner import Examiner
from feint.harness.fingerprint import digest_of, release_digest
from feint.oracle.calibration import trial_outputs
from feint.oracle.engine import Engine

_KIND, _VERSION = "checkpoint", 2
_OF_AN_EVASION = ("stage", "spent", "finder", "found_after")


class Checkpoint:
    """It serves only an audit of the same graph, targets, threat and seed.

    That a target held is taken on trust, and so only if the model and feint are the same too.
    An evasion is asked again, and so is kept whenever it still works.
    """

    def __init__(self, path: Path, examiner: Examiner, targets: Tensor, threat: Threat) -> None:
        self.path, self._examiner = path, examiner
        setting = examiner.setting
        victim, rules, graph = setting.victim, setting.rules, setting.rules.graph
        suite = [(each.name, each.queries, each.setup_queries) for each in examiner.suite]
        self._audit = digest_of(
            [
                [graph.x, graph.edge_index, dict(graph.edge_values), targets, rules.protected],
                [repr(replace(threat, protected=None)), rules.describe(), victim.threshold],
                [suite, examiner.dice.keys],
            ]
        )
        # The answers tell of what code cannot show, such as a file that the model reads.
        trials = trial_outputs(setting, examiner.dice.split("checkpoint"))
        hooks = [*_global_forward_hooks.values(), *_global_forward_pre_hooks.values()]
        path_name = setting.paths[0].describe()
        attacks = [type(each) for each in examiner.suite]
        self._model = digest_of(
            [victim.model, hooks, victim.clean, trials, path_name, attacks, release_digest()]
        )

    def save(self, docket: Docket, setup_queries: int) -> None:
        edits = docket.edits
        tensors = docket.columns | {"targets": edits.targets, "links": edits.links}
        tensors |= {"columns": edits.rows.columns, "values": edits.rows.values, "like": edits.like}
        facts = {"audit": self._audit, "model": self._model, "checksum": _checksum(tensors)}
        progress = {"reasons": docket.reasons, "setup_queries": setup_queries}
        save_weights(self.path, tensors, _KIND, _VERSION, facts | progress)

    def load(self, fresh: Docket) -> tuple[Docket, int, str | None]:
        """Where to go on from, the set-up queries so far, and a note on what was kept."""
        tensors, facts, version = load_weights(self.path, _KIND, _VERSION)
        try:
            if version > 1 and facts["checksum"] != _checksum(tensors):
                raise ValueError("its content does not match its checksum")
            # Copies, since the file is mapped into memory and will be replaced.
            tensors = {n: each.to(fresh.targets.device, copy=True) for n, each in tensors.items()}
            return self._resumed(fresh, tensors, facts, version)
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"{self.path}: the checkpoint is damaged ({error!r}); delete it to start anew"
            ) from error

    def _resumed(
        self, fresh: Docket, tensors: dict[str, Tensor], facts: dict[str, Any], version: int
    ) -> tuple[Docket, int, str | None]:
        rows = Rows(tensors["columns"], tensors["values"])
        edits = Edits(tensors["targets"], rows, tensors["links"], tensors["like"])
        columns = {name: tensors[name] for name in _OF_AN_EVASION}
        setup_queries = int(facts["setup_queries"])
        # Version 1 knew nothing of the model's code, so it gives only its evasions.
        if version > 1 and facts["audit"] != self._audit:
            return fresh, 0, None
        if version > 1 and self._model is not None and facts["model"] == self._model:
            reasons = {int(target): str(reason) for target, reason in facts["reasons"].items()}
            docket = Docket(edits, reasons, **{name: tensors[name] for name in fresh.columns})
            docket.unfinished.zero_()
            count = int((docket.stage > 0).sum())
            note = f"It went on from a checkpoint, with work done on {count:,} targets."
            return docket, setup_queries, note if count else None
        if not (count := self._keep_evasions(fresh, edits, columns)):
            return fresh, 0, None
        note = (
            f"It kept {count:,} evasions from a checkpoint, and nothing else, since the model or "
            "feint may have changed."
        )
        return fresh, setup_queries, note

    def _keep_evasions(self, docket: Docket, edits: Edits, columns: dict[str, Tensor]) -> int:
        """Enter those that are legal here and still flip their targets. Returns how many."""
        setting, suite = self._examiner.setting, self._examiner.suite
        victim, rules = setting.victim, setting.rules
        place_of = torch.full_like(rules.graph.nodes, -1)
        place_of[docket.targets] = rules.graph.nodes[: len(docket.targets)]
        usable = (columns["finder"] >= 0) & (columns["finder"] < len(suite))
        saved = where(usable & torch.isin(edits.targets, docket.targets))
        edits = edits[saved]
        if not len(edits) or edits.links.shape[1:] != (rules.nodes, rules.edges):
            return 0
        try:
            rules.check(edits)
        except RuleError:
            return 0
        outputs = Engine(victim, setting.paths[0]).outputs(edits)
        flips = victim.labels(outputs) != victim.labels(victim.clean[edits.targets])
        works = where(flips & ~outputs.isnan().any(1))
        places = place_of[edits.targets[works]]
        docket.edits[places], docket.outputs[places] = edits[works], outputs[works]
        for name, column in columns.items():
            docket.columns[name][places] = column[saved[works]]
        return len(places)


def _checksum(tensors: dict[str, Tensor]) -> str | None:
    return digest_of(dict(sorted(tensors.items())))
