"""Spreading a few labels over the graph, and teaching the result to a model that ignores it."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout, nll_loss, normalize, one_hot

from feint.core.graph import Graph
from feint.core.labels import Labelled
from feint.core.sparse import Sparse
from feint.defences.reader import RowReader

_EPOCHS, _RATE, _DECAY = 200, 0.01, 5e-4
_HOPS, _NODE_DROPOUT, _SHARPNESS = 8, 0.5, 2
# The share of a node's own row in each hop. At 1 the graph is ignored, which suits some graphs.
_TELEPORTS = (0.1, 1.0)
_CONSISTENCY = 1.0


def soft_labels(graph: Graph, labelled: Labelled) -> Tensor:
    """Every node's class probabilities, from the teacher that does best on validation nodes."""
    guesses = [_taught(graph, labelled, teleport) for teleport in _TELEPORTS]
    best = max(
        guesses, key=lambda p: float((p[labelled.val].argmax(1) == labelled.val_labels).sum())
    )
    best[labelled.train] = one_hot(labelled.train_labels, labelled.classes).float()
    return best


def distilled(graph: Graph, targets: Tensor, nodes: Tensor) -> RowReader:
    """A reader that has seen the rows of these nodes."""
    reader = RowReader.suited_to(graph, 128, targets.shape[1])
    rows, targets, optimiser = _rows(reader, graph)[nodes], targets[nodes], _optimiser(reader)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _EPOCHS)
    for _ in range(_EPOCHS):
        optimiser.zero_grad()
        cross_entropy(reader.logits(rows), targets).backward()
        optimiser.step()
        schedule.step()
    return reader.eval()


def _taught(graph: Graph, labelled: Labelled, teleport: float) -> Tensor:
    """APPNP, trained so that two noisy views of every node agree. Late epochs are averaged."""
    reader = RowReader.suited_to(graph, 64, labelled.classes)
    rows, optimiser = _rows(reader, graph), _optimiser(reader)

    def spread(logits: Tensor) -> Tensor:
        smooth = logits
        for _ in range(_HOPS * (teleport < 1)):
            smooth = (graph.smoothing @ smooth).lerp(logits, teleport)
        return smooth

    total, present = graph.x.new_zeros(()), torch.ones_like(graph.x[:, :1], dtype=torch.float32)
    for epoch in range(_EPOCHS):
        noisy = [
            reader.train().logits(rows) * dropout(present, _NODE_DROPOUT * (teleport < 1))
            for _ in range(2)
        ]
        views = spread(torch.cat(noisy, 1)).view(graph.size, 2, -1).log_softmax(2)
        loss = nll_loss(views[labelled.train].mean(1), labelled.train_labels)
        agreed = normalize(views.detach().exp().mean(1, keepdim=True) ** _SHARPNESS, 1, 2)
        disagreement = (views.exp() - agreed).square().sum(2).mean()
        optimiser.zero_grad()
        (loss + _CONSISTENCY * min(2 * epoch / _EPOCHS, 1) * disagreement).backward()
        optimiser.step()
        if epoch >= _EPOCHS // 2 and epoch % 5 == 0:
            with torch.no_grad():
                total = total + spread(reader.eval().logits(rows)).softmax(1)
    return normalize(total.float(), 1)


def _rows(reader: RowReader, graph: Graph) -> Tensor | Sparse:
    return Sparse.of(reader.prepared(graph.x)) if reader.words else reader.prepared(graph.x)


def _optimiser(reader: RowReader) -> torch.optim.Optimizer:
    return torch.optim.Adam(reader.parameters(), _RATE, weight_decay=_DECAY, fused=True)
