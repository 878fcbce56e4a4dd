"""The prover for a user's own network: cheap bounds, and then exact search."""

import time
from dataclasses import replace
from functools import reduce
from itertools import islice

import torch
from torch import Tensor

from feint.core.proofs import Finding, NotUnderstoodError, Prover, threshold_logit
from feint.core.rules import Rules
from feint.core.table import Table
from feint.oracle.victim import Victim
from feint.proofs.bounds import Tariff, tariff
from feint.proofs.layers import Field, Layer, Scheme
from feint.proofs.reading import Structure, read_structure
from feint.proofs.scene import Ground, Scene
from feint.proofs.search import Search
from feint.proofs.walks import Walks
from feint.proofs.wired import Wired
from feint.proofs.wirings import suspects

# A lead counts only above this share of the scores' size, which is far more than rounding moves it.
_MARGIN = 1e-4
_SEARCHED_FAKES, _SEARCHED_EDGES = 3, 16
# Work is counted in tensor cells, not in seconds, so that a verdict is the same on every machine.
_CELLS_EACH_TARGET, _CELLS_EACH_CALL, _CELLS_AT_ONCE = 4e8, 2e5, 2**21


def network_prover(victim: Victim, rules: Rules) -> Prover:
    """Raises `NotUnderstoodError`."""
    _check_covered(rules)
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
        self._margins = _margins(structure, Walks(rules, whole, len(layers)).scores, victim)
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
        self._margins = _margins(structure, logits, victim)
        self._last = _against_threshold(structure, last, victim)
        self._ground = Ground(rules, structure.scheme, adjacency, first, field)

    def examine(self, target: int, label: int, deadline: float) -> Finding:
        rules, margin = self._ground.rules, float(self._margins[target])
        if rules.direction == "in":  # These layers read only the edges into a node.
            return Finding(proved=True)
        scene = Scene(self._ground, self._last, target, label)
        searchable = rules.nodes <= _SEARCHED_FAKES and rules.edges <= _SEARCHED_EDGES
        doubts = []
        for on_target in range(rules.nodes * int(scene.allowed[0]), -1, -1):
            prices = tariff(scene, on_target)
            for rival, bound in enumerate(prices.bound.tolist()):
                if not bound > margin:
                    doubts.append((bound, rival, prices))
            if doubts and not searchable:
                return Finding(reason="bounds prove nothing, and the threat is too large to search")
        doubts.sort(key=lambda doubt: doubt[0])
        return self._search(scene, doubts, margin, deadline)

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


def _check_covered(rules: Rules) -> None:
    if isinstance(space := rules.rows, Table):
        for each in space.sums:
            if len(space.whole[each.columns].unique()) > 1:
                raise NotUnderstoodError("a fixed sum mixes whole columns with fractional ones")


def _margins(structure: Structure, logits: Tensor, victim: Victim) -> Tensor:
    """For each node, the lead that rounding cannot undo. Raises unless the model gave `logits`."""
    squashed = structure.squashed(logits)
    if squashed.shape != victim.clean.shape or victim.differ(victim.clean, squashed, _MARGIN).any():
        raise NotUnderstoodError("its scores differ from those of the layers that it seems to have")
    size = logits.abs().amax(1)
    return _MARGIN * size.clamp(min=max(float(size.median()), 1.0 if structure.squash else 1e-30))


def _against_threshold(structure: Structure, last: Layer, victim: Victim) -> Layer:
    """One score and a threshold as two classes, of which the first has a constant score."""
    if victim.threshold is None:
        if structure.squash == "sigmoid":
            raise NotUnderstoodError("its sigmoids can round two classes to the same score")
        return last
    threshold = victim.threshold
    if structure.squash:
        if structure.squash != "sigmoid":
            raise NotUnderstoodError("its one score goes through a softmax")
        threshold = threshold_logit(threshold)
    second = last.bias.new_tensor([[0, 1]])
    return last.then(Layer.of(None, second, second.new_tensor([threshold, 0])))
