"""Finding the columns that are a degree, or a neighbour sum or mean of another column.

Trying every pair of columns would cost a pass over the edges for each. Instead each column, and
each aggregation of a column, gets a fingerprint: its dot products with a few random vectors. Only
pairs whose fingerprints agree are then checked, on every node.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from feint.core.derived import Aggregation, DerivedColumn, Gaps
from feint.core.graph import Graph
from feint.core.ragged import unroll, where

_FINGERPRINTS, _CELLS_AT_ONCE = 4, 2**20
# What a sum in single precision may be off by, as a share of the sum of its terms' sizes.
_ROUNDING = 1e-4
# A fingerprint's error is a sum of random terms, so this many standard deviations cover it.
_DEVIATIONS = 4
# Past this share of a column's own variation, an error lets its fingerprint match anything.
_USELESS_ERROR = 0.3
_DECIMALS = (6, 5, 4, 3, 2)
# Fewer nodes than this with an unusual value could match by chance.
_FEWEST_UNUSUAL = 5


def derived_columns(graph: Graph) -> list[DerivedColumn]:
    """Each is listed after its source."""
    if graph.x.is_sparse or not graph.edge_count:
        return []
    steps, found = _decimal_steps(graph), dict[int, DerivedColumn]()
    for aggregation, column, source in _candidates(graph, steps):
        if column not in found and (match := _checked(graph, aggregation, column, source, steps)):
            found[column] = match
    ordered: list[DerivedColumn] = []
    # Columns that explain each other, as the two sides of a bipartite graph do, never come up.
    while ready := [e for e in found.values() if e.source == e.column or e.source not in found]:
        ordered += [found.pop(each.column) for each in ready]
    return ordered


def _candidates(graph: Graph, steps: Tensor) -> Iterator[tuple[Aggregation, int, int]]:
    """Aggregations, with a column that may hold one and its source. Simpler ones come first."""
    generator = torch.Generator().manual_seed(0)
    random = torch.randn(graph.size, _FINGERPRINTS, generator=generator, device="cpu")
    random = random.to(graph.x.device, torch.float64)
    directions: list[Literal["in", "out", "both"]] = ["in"]
    if not graph.symmetric:
        directions += ["out", "both"]
    for edges in directions:
        # A node without neighbours may hold anything, so it is left out.
        nodes, neighbours = Aggregation("sum", edges, False).pairs(graph.edge_index, graph.size)
        degree = nodes.bincount(minlength=graph.size).double()[:, None]
        probes = random * (degree > 0)  # [nodes, fingerprints]
        # probes . (A x) is (A^T probes) . x, which takes no pass over the edges for each column.
        weights = torch.cat([probes, probes / degree.clamp(min=1), probes / (degree + 1)], 1)
        spread = torch.zeros_like(weights)
        for some in torch.stack([nodes, neighbours]).split(_CELLS_AT_ONCE, 1):
            spread.index_add_(0, some[1], weights[some[0]])
        products, squares, totals = _products(graph.x, torch.cat([weights, spread], 1))
        own, _, own_share, sums, means, shares = products.chunk(6, 1)
        errors = _errors(squares, totals, steps, graph.size)

        for with_own in (False, True):
            plain = Aggregation("degree", edges, with_own)
            for column, _ in _matches(own, errors, (degree + with_own).T @ probes):
                yield plain, column, column
        for with_own in (False, True):
            fingerprints = {
                Aggregation("sum", edges, with_own): sums + with_own * own,
                Aggregation("mean", edges, with_own): shares + own_share if with_own else means,
            }
            for aggregation, others in fingerprints.items():
                for column, source in _matches(own, errors, others):
                    if column != source:
                        yield aggregation, column, source
                yield from _with_gaps(graph, aggregation, probes, own, errors)


def _with_gaps(
    graph: Graph, aggregation: Aggregation, probes: Tensor, own: Tensor, errors: Tensor
) -> Iterator[tuple[Aggregation, int, int]]:
    """These are not linear in the source, so they are worked out in full."""
    if not graph.has_gaps:
        return
    sources = where(graph.x.isnan().any(0))
    ways: list[Gaps] = ["skip", "spread"] if aggregation.statistic == "mean" else ["spread"]
    for gaps in ways:
        variant = replace(aggregation, gaps=gaps)
        results = variant.of(graph.x[:, sources], graph.edge_index)[0]
        for column, place in _matches(own, errors, results.nan_to_num().T @ probes):
            if column != sources[place]:
                yield variant, column, int(sources[place])


def _errors(squares: Tensor, totals: Tensor, steps: Tensor, size: int) -> Tensor:
    """[columns] How far each fingerprint may be off. Negative where none can be trusted."""
    useless = _USELESS_ERROR * (squares - totals.square() / size).clamp(min=0).sqrt()
    exact = _DEVIATIONS * _ROUNDING * squares.sqrt()
    rounded = exact + _DEVIATIONS * steps * size**0.5
    return rounded.where(rounded < useless, exact.where(exact < useless, -1))


def _products(x: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With gaps as zeros: [columns, vectors] dot products, sums of squares, and sums."""
    vectors = torch.nn.functional.pad(vectors, (0, 1), value=1)
    products = vectors.new_zeros(x.shape[1], vectors.shape[1])
    squares, step = products[:, 0].clone(), max(_CELLS_AT_ONCE // x.shape[1], 1)
    for rows, some in zip(x.split(step), vectors.split(step), strict=True):
        rows = rows.to(torch.float64, copy=True).nan_to_num_()
        products += rows.T @ some
        squares += rows.square_().sum(0)
    return products[:, :-1], squares, products[:, -1]


def _matches(own: Tensor, errors: Tensor, others: Tensor) -> list[list[int]]:
    """Pairs of a row of `own` and a row of `others` within its error."""
    keys, order = others[:, 0].contiguous().sort(stable=True)
    first = torch.searchsorted(keys, own[:, 0] - errors)
    last = torch.searchsorted(keys, own[:, 0] + errors, right=True)
    column, place = unroll((last - first).clamp(min=0))
    other = order[first[column] + place]
    agree = ((own[column] - others[other]).abs() <= errors[column, None]).all(1)
    return torch.stack([column[agree], other[agree]], 1).tolist()


def _decimal_steps(graph: Graph) -> Tensor:
    """[columns] Half a unit of the last decimal, where a column was saved with only a few."""
    rows = graph.x[:: max(graph.x.numel() // _CELLS_AT_ONCE * 8, 1)].double().nan_to_num()
    steps, precision = torch.zeros_like(rows[0]), torch.finfo(graph.x.dtype).eps
    for decimals in _DECIMALS:
        scaled = rows * 10**decimals
        fits = ((scaled - scaled.round()).abs() <= precision * scaled.abs()).all(0)
        steps[fits] = 0.5 / 10**decimals
    return steps * (rows != rows.round()).any(0)


def _checked(
    graph: Graph, aggregation: Aggregation, column: int, source: int, steps: Tensor
) -> DerivedColumn | None:
    stored = graph.x[:, column].double()
    results = aggregation.of(graph.x[:, source, None], graph.edge_index)
    exact, sizes, counts = (each[:, 0] for each in results)
    if not (exact.isnan() == stored.isnan())[counts > 0].all():
        return None
    compared = (counts > 0) & ~exact.isnan()
    values, sizes, errors = stored[compared], sizes[compared], (exact - stored)[compared].abs()
    precision = torch.finfo(graph.x.dtype).eps
    relative = precision if aggregation.statistic == "degree" else _ROUNDING
    absolute = 0.0 if (errors <= relative * sizes).all() else float(steps[column])
    allowed = relative * sizes + absolute
    if len(values) < _FEWEST_UNUSUAL or (errors > allowed).any():
        return None
    if ((values - values.median()).abs() > 10 * allowed).sum() < _FEWEST_UNUSUAL:
        return None
    seen = ((errors - absolute).clamp(min=0) / sizes).nan_to_num().max()
    alone = stored[counts == 0]
    usual = float(alone[0]) if len(alone) else 0.0
    without_neighbours = None if usual != usual else usual
    return DerivedColumn(
        column, source, aggregation, 2 * float(seen) + precision, absolute, without_neighbours
    )
