"""Running edits through the model along a path."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from feint.core.clock import check_time
from feint.core.edits import Edits
from feint.core.errors import ModelError
from feint.core.features import sparse_tensor
from feint.core.graph import Graph
from feint.core.ragged import indices, where
from feint.core.sparse import Sparse
from feint.oracle.paths import BATCH_CELLS, Batch, Path
from feint.oracle.victim import Victim

Objective = Callable[[Tensor, Tensor], Tensor]
"""From the numbers of some edits and their scores to one value for each."""


class Engine:
    """Answers edits without counting or judging them. An edit on which the model fails gets NaN."""

    def __init__(self, victim: Victim, path: Path) -> None:
        self.victim, self.path = victim, path
        self.failure: str | None = None
        self._buffer = path.graph.rows(path.graph.nodes[:0])
        # The buffer's version when it last began with the whole clean graph.
        self._whole_at: int | None = None

    def outputs(self, edits: Edits) -> Tensor:
        return self._run(edits, None)[0]

    def gradients(self, edits: Edits, objective: Objective) -> tuple[Tensor, Tensor]:
        """The outputs, and the objective's gradient for each fake's row: zero if there is none."""
        return self._run(edits, objective)

    def trainable(self, edits: Edits, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Some edits' numbers, and their outputs if real nodes had the rows of `x`.

        Take the weights' gradients before asking for more.
        """
        for batch in self.path.batches(edits):
            yield batch.edits, self._call(batch, self._features(batch, edits, x))

    def _run(self, edits: Edits, objective: Objective | None) -> tuple[Tensor, Tensor]:
        graph = self.path.graph
        outputs = self.victim.clean.new_full((len(edits), self.victim.clean.shape[1]), torch.nan)
        gradients = self._buffer.new_zeros(*edits.links.shape[:2], graph.width if objective else 0)
        waiting = [(indices(len(edits), outputs), edits)] if len(edits) else []
        while waiting:
            numbers, part = waiting.pop()
            for batch in self.path.batches(part):
                check_time()
                answered = numbers.take(batch.edits)
                if objective and (both := self._with_slopes(batch, part, objective, answered)):
                    fakes = batch.nodes[batch.fakes] - graph.size
                    outputs[answered], gradients[numbers[batch.makers], fakes] = both
                    continue
                try:
                    with torch.no_grad():
                        outputs[answered] = self._call(batch, self._features(batch, part))
                except ModelError as error:
                    self.failure = str(error)
                    waiting += [(half, edits[half]) for half in _halves(answered, edits.targets)]
        return outputs, gradients

    @torch.enable_grad()
    def _with_slopes(
        self, batch: Batch, edits: Edits, objective: Objective, numbers: Tensor
    ) -> tuple[Tensor, Tensor] | None:
        """`None` if the model refuses inputs that record gradients."""
        if (x := self._features(batch, edits)).is_sparse:
            return None
        try:
            found = self._call(batch, x.requires_grad_().clone())
        except ModelError:
            return None
        slope = _slope(objective(numbers, self.victim.scores(found)), x)
        return found.detach(), slope[batch.fakes]

    def _call(self, batch: Batch, x: Tensor) -> Tensor:
        if batch.formula:
            return batch.formula(x.to_dense())
        edge_values = self.path.graph.edge_values
        values = {name: edge_values[name][batch.edge_ids] for name in self.victim.keywords}
        return self.victim(x, batch.edge_index, values).index_select(0, batch.outputs)

    def _features(self, batch: Batch, edits: Edits, real: Tensor | None = None) -> Tensor:
        graph, count = self.path.graph, len(batch.nodes)
        slots = batch.makers * edits.links.shape[1] + batch.nodes.take(batch.fakes) - graph.size
        columns = edits.rows.columns.flatten(0, 1).index_select(0, slots)
        values = edits.rows.values.flatten(0, 1).index_select(0, slots).flatten()
        cells = columns.add_(batch.fakes[:, None] * graph.width).flatten()
        if graph.x.is_sparse:
            return _from_sparse(graph, batch.nodes, cells, values)
        # Fresh memory of this size costs more in page faults than the model takes to read it.
        if len(self._buffer) < count:
            self._buffer, self._whole_at = graph.x.new_empty(count + count // 4, graph.width), None
        x = self._buffer[:count].detach()
        is_reusable = batch.is_whole and real is None and not self.victim.writes_to_x
        if is_reusable and self._whole_at == x._version:
            x[graph.size :] = 0
        elif real is None and not graph.is_large:
            torch.index_select(graph.with_zero_row, 0, batch.nodes.clamp(max=graph.size), out=x)
        else:
            real = graph.x if real is None else real
            torch.index_select(real, 0, batch.nodes.clamp(max=graph.size - 1), out=x)
            x.index_fill_(0, batch.fakes, 0)
        x.view(-1).scatter_add_(0, cells, values)
        self._whole_at = x._version if is_reusable else None
        return x


def _from_sparse(graph: Graph, nodes: Tensor, cells: Tensor, values: Tensor) -> Tensor:
    """These nodes' rows, with the values in those cells for the fakes. Dense if that is small."""
    real = where(nodes < graph.size)
    rows = graph.features[nodes[real]]
    assert isinstance(rows, Sparse)
    row, column = rows.entries()
    cells = torch.cat([real[row] * graph.width + column, cells[values != 0]])
    places = torch.stack([cells // graph.width, cells % graph.width])
    x = sparse_tensor(
        places, torch.cat([rows.values, values[values != 0]]), (len(nodes), graph.width)
    )
    return x.to_dense() if x.numel() <= 4 * BATCH_CELLS else x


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
