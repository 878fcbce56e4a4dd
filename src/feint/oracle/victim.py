"""The user's model: how to call it, and how to read what it returns."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feint.core.derived import DerivedColumn, recomputed
from feint.core.errors import InputError, ModelError
from feint.core.graph import Graph
from feint.oracle.forms import Form, as_tensors, with_adjacency

Model = Callable[..., Any]

# Outputs that differ by less than this share of their size count as equal.
TOLERANCE = 2e-5
_PYG_CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")


class _Exit(BaseException):
    """The model called `sys.exit`. Unlike an error under one edit, that ends the whole audit."""


@contextmanager
def borrowed(model: Model) -> Iterator[list[str]]:
    """Put a module in evaluation mode with its caches off, and restore it. Yields what was done."""
    owner = getattr(model, "__self__", model)
    layers = list(owner.modules()) if isinstance(owner, torch.nn.Module) else []
    cached = [layer for layer in layers if getattr(layer, "cached", None) is True]
    notes = []
    if any(layer.training for layer in layers):
        notes.append("The model was in training mode; it was audited in evaluation mode.")
    if cached:
        notes.append("Layers with cached=True would ignore fakes; they were audited uncached.")
    changes: list[tuple[object, str, object]] = [(layer, "training", False) for layer in layers]
    for layer in cached:
        changes.append((layer, "cached", False))
        changes += [(layer, name, None) for name in _PYG_CACHES if hasattr(layer, name)]
    with ExitStack() as undo:
        for holder, name, value in changes:
            undo.callback(setattr, holder, name, getattr(holder, name))
            setattr(holder, name, value)
        try:
            yield notes
        except _Exit as stop:
            raise ModelError(f"the model called sys.exit({stop})") from None


@dataclass(frozen=True)
class Cutoff:
    """How nodes are flagged: by a threshold, or by the share of the `honest` ones that may be."""

    threshold: float | None = None
    false_positive_rate: float | None = None
    honest: Tensor | None = None


class Victim:
    """A model whose outputs are read as one row a node: class scores, one score, or one label.

    Attributes:
        derived: The columns that are brought up to date before each call.
        writes_to_x: Whether the model changed the features that it was given.
    """

    form: Form
    keywords: list[str]

    def __init__(
        self,
        model: Model,
        graph: Graph,
        cutoff: Cutoff | None = None,
        forms: Sequence[Form] = (as_tensors,),
        derived: Sequence[DerivedColumn] = (),
    ) -> None:
        if not callable(model):
            raise InputError(f"model must be a module or a function, not {type(model).__name__}")
        self.model, self.derived, self._columns, self.writes_to_x = model, derived, 0, False
        self.sees_whole_graph = bool(getattr(model, "sees_whole_graph", False))
        self._choose_form(graph, forms)
        self._columns = self.clean.shape[1]
        if len(bad := self.clean.isnan().any(1).nonzero()):
            raise ModelError(
                f"the model's scores are NaN or infinite for {len(bad)} nodes of the clean graph, "
                f"first for node {int(bad[0])}"
                + (". data.x has missing values, which it gets as NaN" if graph.has_gaps else "")
            )
        self.gives_labels = self.clean.shape[1] == 1 and cutoff is None
        if self.gives_labels and ((self.clean != self.clean.round()) | (self.clean < 0)).any():
            raise ModelError(
                "the model's output has one column, which is not a label; for a model with one "
                "score a node give threshold= or false_positive_rate="
            )
        self._scale = float(self.clean.abs().amax(1).median())
        in_unit_range = bool(self.clean.min() >= 0 and self.clean.max() <= 1)
        self.gives_probabilities = in_unit_range and (
            self.clean.shape[1] == 1 or bool(((self.clean.sum(1) - 1).abs() < 1e-3).all())
        )
        self.threshold = None if cutoff is None else self._threshold(cutoff)
        if not graph.is_large or self.sees_whole_graph:  # Otherwise a sample of it is tried.
            self._check_steady(graph)

    def moved_to(self, graph: Graph) -> "Victim":
        """The same model and threshold on another graph."""
        victim = copy.copy(self)
        victim.clean = self.on(graph)
        victim._check_steady(graph)
        return victim

    def _choose_form(self, graph: Graph, forms: Sequence[Form]) -> None:
        errors, working = [], None
        for self.form in forms:
            self.keywords = [
                name
                for name in graph.edge_values
                if _takes(self.model, name)
                or (self.form is with_adjacency and name == "edge_weight")
            ]
            try:
                working = self.form, self.keywords, self.on(graph)
            except ModelError as error:
                errors.append(error)
            # NumPy code can run on tensors and mean something else, so arrays are tried as well.
            if working and not (self.form is as_tensors and self._gave_array):
                break
        if working is None:
            raise errors[0]
        self.form, self.keywords, self.clean = working

    def _check_steady(self, graph: Graph) -> None:
        if self.differ(self.on(graph), self.clean).any():
            raise ModelError(
                "the model is random: two calls on the clean graph gave different answers. "
                "If it was left in training mode, call model.eval() first"
            )

    def on(self, graph: Graph) -> Tensor:
        """The outputs for a whole graph. The model gets copies, as it may write to its inputs."""
        with torch.no_grad():
            values = {name: graph.edge_values[name].clone() for name in self.keywords}
            x = graph.x.clone()
            outputs = self(x, graph.edge_index.clone(), values).clone()
            if not self._columns and not x.is_sparse:  # Compared as bytes, since NaN != NaN.
                before, after = (each.contiguous().view(torch.uint8) for each in (graph.x, x))
                self.writes_to_x |= not torch.equal(before, after)
            return outputs

    def __call__(self, x: Tensor, edge_index: Tensor, edge_values: dict[str, Tensor]) -> Tensor:
        """(nodes, outputs), with NaN where an output is of no use."""
        x = recomputed(x, edge_index, self.derived)
        try:
            *arguments, keywords = self.form(x, edge_index, edge_values)
            returned = self.model(*arguments, **keywords)
        except SystemExit as stop:
            raise _Exit("" if stop.code is None else repr(stop.code)) from stop
        except Exception as error:
            raise ModelError(f"the model raised {type(error).__name__}: {error}") from error
        self._gave_array = isinstance(returned, np.ndarray)
        try:
            output = torch.as_tensor(returned, device=x.device)
        except (TypeError, ValueError, RuntimeError) as error:
            kind = type(returned).__name__
            raise ModelError(f"the model returned a {kind}, not a tensor of scores") from error
        if output.dim() not in (1, 2) or len(output) != len(x) or not output.numel():
            raise ModelError(
                f"the model returned shape {tuple(output.shape)} for {len(x)} nodes; "
                "it must return one row a node"
            )
        output = output.reshape(len(x), -1).to(torch.promote_types(output.dtype, torch.float32))
        if self._columns not in (0, output.shape[1]):
            raise ModelError(f"the model's output changed shape, to {tuple(output.shape)}")
        # Minus infinity is the log of an impossible class, and so a real answer.
        return output.nan_to_num(nan=torch.nan, posinf=torch.nan, neginf=-1e4)

    def risks(self, outputs: Tensor) -> Tensor:
        """[nodes] The one score, or the second class's probability."""
        if outputs.shape[1] == 1 or self.gives_probabilities:
            return outputs[:, -1]
        return outputs.softmax(1)[:, 1]

    def labels(self, outputs: Tensor) -> Tensor:
        if self.threshold is not None:
            return (self.risks(outputs) >= self.threshold).long()
        return outputs[:, 0].long() if self.gives_labels else outputs.argmax(1)

    def scores(self, outputs: Tensor) -> Tensor:
        """[nodes, classes] On the scale of logits, where fakes add up best."""
        if self.threshold is None:
            logits = outputs.clamp(min=1e-30).log() if self.gives_probabilities else outputs
            return logits.float()
        threshold = outputs.new_tensor(self.threshold, dtype=torch.float64)
        if self._gives_two_logits:
            above = outputs.double().diff() - threshold.clamp(max=1 - 1e-12).logit()
        elif self.gives_probabilities:
            above = outputs[:, -1:].double().logit(eps=1e-12) - threshold.logit(eps=1e-12)
        else:
            above = outputs.double() - threshold
        return torch.cat([torch.zeros_like(above), above], 1).float()

    def reported_scores(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """[nodes] The risk if there is a threshold, and otherwise the score of each label."""
        if self.threshold is not None:
            return self.risks(outputs)
        if self.gives_labels:
            return torch.full_like(outputs[:, 0], torch.nan)
        return outputs.gather(1, labels[:, None])[:, 0]

    def differ(self, outputs: Tensor, expected: Tensor, tolerance: float = TOLERANCE) -> Tensor:
        """Which rows disagree by more than rounding. NaN agrees only with NaN."""
        size = expected.abs().amax(1, keepdim=True).nan_to_num().clamp(min=self._scale)
        agree = (outputs - expected).abs() <= (0 if self.gives_labels else tolerance * size)
        return ~(agree | (outputs.isnan() & expected.isnan())).all(1)

    def is_common(self, outputs: Tensor, share: float) -> Tensor:
        """Which rows start as over this share of the clean graph's do, to within rounding."""
        if self.gives_labels:
            return torch.ones_like(outputs[:, 0], dtype=torch.bool)
        clean, first = self.clean[:, 0].sort().values, outputs[:, 0]
        radius = TOLERANCE * outputs.abs().amax(1).clamp(min=self._scale)
        alike = torch.searchsorted(clean, first + radius, right=True)
        return alike - torch.searchsorted(clean, first - radius) > share * len(clean)

    def margins(self, outputs: Tensor) -> Tensor:
        """How far each row is from giving another label. A bare label tells nothing of that."""
        if self.threshold is None:
            return 0 * outputs[:, 0] if self.gives_labels else -outputs.topk(2).values.diff()[:, 0]
        if self._gives_two_logits:
            return self.scores(outputs)[:, 1].abs().to(outputs)
        return (self.risks(outputs) - self.threshold).abs()

    def nearly_tied(self, outputs: Tensor) -> Tensor:
        """Which rows rounding alone could give another label."""
        if self.gives_labels:
            return torch.zeros_like(outputs[:, 0], dtype=torch.bool)
        size = outputs.amax(1).abs().clamp(min=self._scale)
        return self.margins(outputs) <= 5 * TOLERANCE * size

    @property
    def _gives_two_logits(self) -> bool:
        return self._columns == 2 and not self.gives_probabilities

    def _threshold(self, cutoff: Cutoff) -> float:
        if self._columns > 2:
            raise InputError(
                "threshold and false_positive_rate are for a model with one score a node, or two "
                f"class scores, but this one gives {self._columns}"
            )
        if cutoff.threshold is not None:
            if self._columns == 2 and not 0 < cutoff.threshold <= 1:
                raise InputError(
                    "with two class scores, threshold is a probability of the second class, "
                    f"and cannot be {cutoff.threshold}"
                )
            return float(cutoff.threshold)
        assert cutoff.honest is not None and cutoff.false_positive_rate is not None
        honest = self.risks(self.clean)[cutoff.honest].sort(descending=True).values
        highest_unflagged = honest[int(cutoff.false_positive_rate * len(honest))]
        return float(highest_unflagged.nextafter(highest_unflagged.new_tensor(torch.inf)))


def _takes(model: Model, keyword: str) -> bool:
    function = model.forward if isinstance(model, torch.nn.Module) else model
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
