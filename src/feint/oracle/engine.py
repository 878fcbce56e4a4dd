"""Running edits through the model along a path."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.errors import ModelError
from feint.core.ragged import indices, where
from feint.oracle.paths import Batch, Path
from feint.oracle.victim import Victim

Objective = Callable[[Tensor, Tensor], Tensor]
"""From the numbers of some edits and their scores to one value for each."""


class Engine:
    """Answers edits without counting or judging them. An edit on which the model fails gets NaN."""

    def __init__(self, victim: Victim, path: Path, tick: Callable[[], None] = lambda: None) -> None:
        self.victim, self.path = victim, path
        self.failure: str | None = None
        self._tick = tick
        self._buffer = path.graph.x[:0]

    def outputs(self, edits: Edits) -> Tensor:
        return self._run(edits, None)[0]

    def gradients(self, edits: Edits, objective: Objective) -> tuple[Tensor, Tensor]:
        """The outputs, and the objective's gradient for each fake's row: zero if there is none."""
        return self._run(edits, objective)

    def trainable(self, edits: Edits) -> Iterator[tuple[Tensor, Tensor]]:
        """Some edits' numbers and outputs. Take the weights' gradients before asking for more."""
        for batch in self.path.batches(edits):
            yield batch.edits, self._call(batch, self._features(batch, edits))

    def _run(self, edits: Edits, objective: Objective | None) -> tuple[Tensor, Tensor]:
        graph = self.path.graph
        outputs = self.victim.clean.new_full((len(edits), self.victim.clean.shape[1]), torch.nan)
        gradients = graph.x.new_zeros(*edits.links.shape[:2], graph.width if objective else 0)
        waiting = [(indices(len(edits), outputs), edits)] if len(edits) else []
        while waiting:
            numbers, part = waiting.pop()
            for batch in self.path.batches(part):
                self._tick()
                answered = numbers.take(batch.edits)
                try:
                    with torch.set_grad_enabled(objective is not None):
                        x = self._features(batch, part).requires_grad_(objective is not None)
                        found = self._call(batch, x.clone() if objective else x)
                        if objective and found.requires_grad:
                            slope = _slope(objective(answered, self.victim.scores(found)), x)
                            fakes = batch.nodes[batch.fakes] - graph.size
                            gradients[numbers[batch.makers], fakes] = slope[batch.fakes]
                    outputs[answered] = found.detach()
                except ModelError as error:
                    self.failure = str(error)
                    waiting += [(half, edits[half]) for half in _halves(answered, edits.targets)]
        return outputs, gradients

    def _call(self, batch: Batch, x: Tensor) -> Tensor:
        edge_values = self.path.graph.edge_values
        values = {name: edge_values[name][batch.edge_ids] for name in self.victim.keywords}
        return self.victim(x, batch.edge_index, values).index_select(0, batch.outputs)

    def _features(self, batch: Batch, edits: Edits) -> Tensor:
        graph, count = self.path.graph, len(batch.nodes)
        # Fresh memory of this size costs more in page faults than the model takes to read it.
        if len(self._buffer) < count:
            self._buffer = graph.x.new_empty(count + count // 4, graph.width)
        x = self._buffer[:count].detach()
        torch.index_select(graph.x, 0, batch.nodes.clamp(max=graph.size - 1), out=x)
        x.index_fill_(0, batch.fakes, 0)
        slots = batch.makers * edits.links.shape[1] + batch.nodes.take(batch.fakes) - graph.size
        columns = edits.rows.columns.flatten(0, 1).index_select(0, slots)
        values = edits.rows.values.flatten(0, 1).index_select(0, slots)
        cells = columns.add_(batch.fakes[:, None] * graph.width)
        x.view(-1).scatter_add_(0, cells.flatten(), values.flatten())
        return x


def _slope(values: Tensor, x: Tensor) -> Tensor:
    try:
        return torch.autograd.grad(values.sum(), x, materialize_grads=True)[0].nan_to_num()
    except RuntimeError:  # A model that hides its gradients is left to the query attacks.
        return torch.zeros_like(x)


def _halves(numbers: Tensor, targets: Tensor) -> list[Tensor]:
    """Split failed edits by target, so that one target's failure is not blamed on another."""
    distinct = targets[numbers].unique()
    if len(distinct) == 1:
        return []
    low = targets[numbers] < distinct[len(distinct) // 2]
    return [numbers[where(low)], numbers[where(~low)]]
