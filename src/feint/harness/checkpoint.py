"""A docket on disk, so that a killed audit can go on."""

import hashlib
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from feint.core.edits import Edits, Rows
from feint.core.threat import Threat
from feint.core.weights import load_weights, save_weights
from feint.harness.docket import Docket
from feint.harness.examiner import Examiner
from feint.oracle.calibration import trial_outputs

_KIND, _VERSION = "checkpoint", 1


class Checkpoint:
    """It serves only the audit that wrote it.

    That is known by a digest of the graph, the weights and the settings, and by the model's answers
    to some edits, which tell apart functions that hide their weights.
    """

    def __init__(self, path: Path, examiner: Examiner, targets: Tensor, threat: Threat) -> None:
        self.path, self._victim = path, examiner.setting.victim
        self._digest = _digest(examiner, targets, threat)
        trials = trial_outputs(examiner.setting, examiner.dice.split("checkpoint"))
        self._answers = torch.cat([self._victim.clean[targets], trials])

    def save(self, docket: Docket, setup_queries: int) -> None:
        edits = docket.edits
        tensors = docket.columns | {"targets": edits.targets, "answers": self._answers}
        tensors |= {"columns": edits.rows.columns, "values": edits.rows.values}
        tensors |= {"links": edits.links, "like": edits.like}
        facts = {"digest": self._digest, "reasons": docket.reasons, "setup_queries": setup_queries}
        save_weights(self.path, tensors, _KIND, _VERSION, facts)

    def load(self) -> tuple[Docket, int] | None:
        """`None` if the file is another audit's. Raises if it is no checkpoint at all."""
        tensors, facts = load_weights(self.path, _KIND, _VERSION)
        tensors = {name: each.to(self._answers.device) for name, each in tensors.items()}
        answers = tensors.pop("answers")
        if facts["digest"] != self._digest or self._victim.differ(answers, self._answers).any():
            return None
        rows = Rows(tensors.pop("columns"), tensors.pop("values"))
        edits = Edits(tensors.pop("targets"), rows, tensors.pop("links"), tensors.pop("like"))
        tensors["unfinished"].zero_()
        reasons = {int(target): reason for target, reason in facts["reasons"].items()}
        return Docket(edits, reasons, **tensors), facts["setup_queries"]


def _digest(examiner: Examiner, targets: Tensor, threat: Threat) -> str:
    setting = examiner.setting
    model, rules, graph = setting.victim.model, setting.rules, setting.rules.graph
    facts = [replace(threat, protected=None), rules.describe(), setting.victim.threshold]
    facts += [setting.paths[0].name, int(examiner.dice.keys)]
    facts += [(each.name, each.queries, each.setup_queries) for each in examiner.suite]
    tensors = [graph.x.indices(), graph.x.values()] if graph.x.is_sparse else [graph.x]
    tensors += [graph.edge_index, *graph.edge_values.values(), targets, rules.protected]
    if isinstance(model, torch.nn.Module):
        tensors += [*model.parameters(), *model.buffers()]
    digest = hashlib.sha256(repr(facts).encode())
    for each in tensors:
        digest.update(
            each.detach().to_dense().cpu().flatten().contiguous().view(torch.uint8).numpy().data
        )
    return digest.hexdigest()
