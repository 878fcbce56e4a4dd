"""The prover for a user's own network: cheap bounds, and then exact search."""

import time
from dataclasses import replace
from functools import reduce
from itertools import islice

import torch
from torch import Tensor

from feint.core.clock import check_time
from feint.core.proofs import Finding, NotUnderstoodError, Prover, threshold_logit
from feint.core.rules import Rules
from feint.oracle.victim import Victim
from feint.proofs.bounds import Tariff, tariff
from feint.proofs.layers import Field, Layer, Scheme
from feint.proofs.reading import Structure, read_structure
from feint.proofs.rounding import rounding_errors
from feint.proofs.scene import Ground, Scene
from feint.proofs.search import WITHIN_ROUNDING, Search
from feint.proofs.walks import Walks
from feint.proofs.wired import Wired
from feint.proofs.wirings import suspects

# A lead counts only above this share of the scores' size, and above what rounding can move it.
_MARGIN = 1e-4
_SEARCHED_FAKES, _SEARCHED_EDGES = 3, 16
# Work is counted in tensor cells, not in seconds, so that a verdict is the same on every machine.
_CELLS_EACH_TARGET, _CELLS_EACH_CALL, _CELLS_AT_ONCE = 4e8, 2e5, 2**21


def network_prover(victim: Victim, rules: Rules) -> Prover:
    """Raises `NotUnderstoodError`."""
    structure = read_structure(victim, rules.graph)
    return (_DeepProver if len(structure.layers) > 2 else _TwoLayerProver)(structure, victim, rules)


class _DeepProver:
    name = "bounds"
    goes_first = False

    def __init__(self, structure: Structure, victim: Victim, rules: Rules) -> None:
        first, *rest = layers = structure.layers
        if (
            structure.scheme is not Scheme.SYMMETRIC
            or any(each.rectified or each.kept.any() for each in layers)
            or any(each.bias.any() for each in layers[:-1])
            or any(each.offset.any() for each in rest)
        ):
            raise NotUnderstoodError("it has more than two layers, and is not an SGC")
        later = reduce(torch.matmul, [each.passed for each in rest])
        whole = replace(first.then(Layer.of(None, later, None)), bias=rest[-1].bias)
        self._margins = _margins(structure, Walks(rules, whole, len(layers)).scores, victim, rules)
        self._walks = Walks(rules, _against_threshold(structure, whole, victim), len(layers))

    def examine(self, target: int, label: int, deadline: float) -> Finding:
        proved = self._walks.least_lead(target, label) > float(self._margins[target])
        return Finding(proved=proved, reason="bounds prove nothing, and it is too deep to search")


class _TwoLayerProver:
    name = "exact search"
    goes_first = False

    def __init__(self, structure: Structure, victim: Victim, rules: Rules) -> None:
        first, last = structure.two_layers()
        adjacency = structure.scheme.adjacency(rules.graph)
        field = Field(first, structure.scheme, adjacency, rules.graph.x)
        logits = Field(last, structure.scheme, adjacency, field.outputs).outputs
        self._margins = _margins(structure, logits, victim, rules)
        self._last = _against_threshold(structure, last, victim)
        decisive = logits
        if victim.threshold is not None:
            decisive = Field(self._last, structure.scheme, adjacency, field.outputs).outputs
        self._clean_leads = -decisive.topk(2).values.diff()[:, 0]
        self._ground = Ground(rules, structure.scheme, adjacency, first, field)

    def examine(self, target: int, label: int, deadline: float) -> Finding:
        rules, margin = self._ground.rules, float(self._margins[target])
        if rules.direction == "in":  # These layers read only the edges into a node.
            return Finding(proved=float(self._clean_leads[target]) > margin, reason=WITHIN_ROUNDING)
        scene = Scene(self._ground, self._last, target, label)
        searchable = rules.nodes <= _SEARCHED_FAKES and rules.edges <= _SEARCHED_EDGES
        doubts = []
        for on_target in range(rules.nodes * int(scene.allowed[0]), -1, -1):
            check_time()
            prices = tariff(scene, on_target)
            for rival, bound in enumerate(prices.bound.tolist()):
                if not bound > margin:
                    doubts.append((bound, rival, prices))
            if doubts and not searchable:
                return Finding(reason="bounds prove nothing, and the threat is too large to search")
        doubts.sort(key=lambda doubt: doubt[0])
        finding = self._search(scene, doubts, margin, deadline)
        if finding.reason != WITHIN_ROUNDING:
            return finding
        flip = self._search(scene, doubts, 0.0, deadline)  # No proof is left, but a flip may be.
        return finding if flip.edit is None else flip

    def _search(
        self, scene: Scene, doubts: list[tuple[float, int, Tariff]], margin: float, deadline: float
    ) -> Finding:
        rules, units = self._ground.rules, len(self._ground.layer.bias)
        cells = rules.nodes * (rules.graph.width + rules.nodes * rules.graph.size)
        cells += units * (4 * scene.near + len(scene.sites)) + scene.near * len(scene.sites) // 4
        batch, left = max(_CELLS_AT_ONCE // cells, 1), _CELLS_EACH_TARGET

        def afford(bounds: int) -> bool:
            nonlocal left
            left -= _CELLS_EACH_CALL + bounds * cells
            return left > 0 and time.monotonic() < deadline

        steps = (
            each for _, rival, prices in doubts for each in suspects(scene, prices, rival, margin)
        )
        while listed := list(islice(steps, 2 * batch)):
            if not afford(0):
                return Finding()
            if not (some := [each for each in listed if each]):
                continue
            if cells > _CELLS_AT_ONCE * 8:
                return Finding(reason="bounds prove nothing, and there is too much to search")
            if not (finding := Search(Wired(scene, some), margin, afford).run(batch)).proved:
                return finding
        return Finding(proved=True)


def _margins(structure: Structure, logits: Tensor, victim: Victim, rules: Rules) -> Tensor:
    """For each node, the lead that rounding cannot undo. Raises unless the model gave `logits`."""
    errors = rounding_errors(structure, rules)
    squashed = structure.squashed(logits)
    if squashed.shape != victim.clean.shape or victim.differ(victim.clean, squashed, _MARGIN).any():
        raise NotUnderstoodError("its scores differ from those of the layers that it seems to have")
    size, threshold = logits.abs().amax(1), victim.threshold
    is_squashed = structure.squash is not None or (threshold is not None and logits.shape[1] == 2)
    margins = _MARGIN * size.clamp(min=max(float(size.median()), 1.0 if is_squashed else 1e-30))
    if threshold is not None:  # The risk is rounded too, and near 1 a step of it is a long one.
        step = 1 / (1 - min(threshold, 0.999)) if is_squashed else abs(threshold)
        margins += 4 * structure.precision * step
    return margins + 2 * errors


def _against_threshold(structure: Structure, last: Layer, victim: Victim) -> Layer:
    """A risk and a threshold as two classes, of which the first has a constant score."""
    threshold, squash, two_scores = victim.threshold, structure.squash, len(last.bias) == 2
    if squash == "sigmoid" and (threshold is None or two_scores):
        raise NotUnderstoodError("its sigmoids can round two classes to the same score")
    if threshold is None:
        return last
    if squash not in (None, "sigmoid") and not two_scores:
        raise NotUnderstoodError("its one score goes through a softmax")
    if two_scores and victim.gives_probabilities != (squash == "softmax"):
        raise NotUnderstoodError("its scores look like probabilities, but no softmax makes them")
    if squash or two_scores:
        threshold = threshold_logit(threshold)
    risk = last.bias.new_tensor([[0, -1], [0, 1]] if two_scores else [[0, 1]])
    return last.then(Layer.of(None, risk, risk.new_tensor([threshold, 0])))
