"""Making evasions as small as they can be."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.core.edits import NO_LINK
from feint.core.ragged import where
from feint.oracle.oracle import Oracle


class Shrink(Attack):
    """Takes away fakes, then blocks of edges, then single edges, while the evasion still works."""

    name = "shrink"
    queries = 12
    refines = True

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        size = oracle.graph.size
        while len(targets):
            before = oracle.finds(targets).sizes(size)[1]
            for fake, slots in _cuts(oracle.rules.nodes, oracle.rules.edges):
                edits = oracle.finds(targets)
                cut = torch.zeros_like(edits.links, dtype=torch.bool)
                cut[:, fake, slots] = True
                if slots == slice(None):
                    cut |= edits.links == size + fake
                smaller = replace(edits, links=edits.links.masked_fill(cut, NO_LINK))
                edges = smaller.sizes(size)[1]
                worth = (edges > 0) & (edges < edits.sizes(size)[1]) & (oracle.left(targets) > 0)
                oracle.ask(smaller[where(worth)])
            # One cut can make room for another that failed before it.
            after = oracle.finds(targets).sizes(size)[1]
            targets = targets[(after < before) & (after > 1)]


def _cuts(fakes: int, edges: int) -> Iterator[tuple[int, slice]]:
    for fake in reversed(range(fakes)):
        yield fake, slice(None)
    block = edges
    while block > 1:
        block = -(-block // 4)
        for fake in reversed(range(fakes)):
            for start in reversed(range(0, edges, block)):
                yield fake, slice(start, start + block)
