"""The part of the clean graph that a batch of episodes looks at, shaped for graph convolutions."""

import torch
from torch import Tensor

from feint.attacks.sites import nearby, quiet_neighbours
from feint.core.edits import NO_LINK
from feint.core.ragged import find
from feint.core.sparse import Sparse
from feint.oracle.oracle import Oracle

FAN_IN = 8
NEARBY_SITES = 12


class Scene:
    """Some targets, the sites where their fakes may attach, and all within K hops of those.

    Attributes:
        sites: (targets, NEARBY_SITES) The nearby nodes that each target's fakes may link to.
        pool: Distant nodes that all fakes may link to.
        nodes: The nodes that get an embedding, sorted.
        inputs: The nodes that the first convolution reads, sorted.
        features: Their rows of X.
        hops: The normalised adjacency of each convolution, from its inputs to its outputs.
        readout: Takes the mean embedding over each target and its neighbours.
        usual_row: (targets, columns) The mean row over each target and its neighbours.
    """

    def __init__(self, oracle: Oracle, targets: Tensor, pool: Tensor, layers: int) -> None:
        graph = oracle.graph
        self.targets, self.pool = targets, pool
        self.sites = nearby(oracle.rules, targets, NEARBY_SITES)
        circle = self._circles(oracle, targets)
        self.nodes = _distinct(circle, self.sites, pool)
        self.readout = self._mean_over(circle, self.nodes)
        members = _distinct(circle)
        self.usual_row = self._mean_over(circle, members) @ graph.filled(graph.rows(members))
        self.is_neighbour = (self.sites[:, :, None] == circle[:, None, :]).any(2)

        self.hops: list[Sparse] = []
        outputs = self.nodes
        for _ in range(layers):
            circle = self._circles(oracle, outputs)
            inputs, used = _distinct(circle), circle != NO_LINK
            scale = (graph.incoming.degree[circle].clamp(max=FAN_IN) + 1).rsqrt()
            weights = (scale * scale[:, :1])[used]
            self.hops.insert(
                0, Sparse(find(circle[used], inputs)[0], weights, used.sum(1), len(inputs))
            )
            outputs = inputs
        self.inputs, self.features = outputs, graph.features[outputs]

    def place(self, nodes: Tensor) -> Tensor:
        """Where each node's embedding is."""
        return find(nodes, self.nodes)[0]

    @staticmethod
    def _circles(oracle: Oracle, nodes: Tensor) -> Tensor:
        return torch.cat(
            [nodes[:, None], quiet_neighbours(oracle.graph.incoming, nodes, FAN_IN)], 1
        )

    @staticmethod
    def _mean_over(circle: Tensor, among: Tensor) -> Sparse:
        used = circle != NO_LINK
        counts = used.sum(1)
        weights = (1 / counts).repeat_interleave(counts)
        return Sparse(find(circle[used], among)[0], weights, counts, len(among))


def _distinct(*parts: Tensor) -> Tensor:
    nodes = torch.cat([part.flatten() for part in parts]).unique()
    return nodes[nodes != NO_LINK]
