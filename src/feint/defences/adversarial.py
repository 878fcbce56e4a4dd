"""Training the user's own architecture against fakes that are kept up to date with it."""

import copy
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import cross_entropy, dropout, normalize

from feint.attacks.search.guide import Guide
from feint.attacks.search.moves import Lanes, opening
from feint.attacks.search.scores import lead
from feint.core.dice import Dice
from feint.core.edits import Edits
from feint.core.errors import InputError
from feint.core.ragged import indices
from feint.core.rules import Rules
from feint.core.sparse import Sparse
from feint.oracle.calibration import calibrated
from feint.oracle.engine import Engine
from feint.oracle.ledger import Ledger
from feint.oracle.oracle import Oracle
from feint.oracle.victim import Victim, borrowed

_WARM_STEPS, _STEPS, _STEPS_EACH_GUIDE = 100, 400, 10
_BATCH, _RATE, _REWORDINGS = 192, 0.02, 2
# The loss under attack levels off, so that nodes which cannot be saved do not take over. That
# leaves it a small gradient, which the emphasis makes up for.
_LENIENCE, _EMPHASIS = 0.5, 16
_WORD_DROPOUT, _ROW_DROPOUT, _SHARPNESS = 0.5, 0.5, 4
_STYLES = ("helpers", "neighbours", "shared helpers", "mixed", "lone")


def trained_against_injection(
    model: Module, rules: Rules, targets: Tensor, robustness: float, dice: Dice
) -> Module:
    """A copy of the model, trained towards `targets` with and without fakes."""
    model, graph = copy.deepcopy(model), rules.graph
    weights = [each for each in model.parameters() if each.requires_grad]
    with borrowed(model), torch.no_grad():
        victim = Victim(model, graph)
    if not weights or victim.clean.shape != targets.shape:
        raise InputError(
            f"model must have weights to train, and give {targets.shape[1]} class scores a node; "
            f"it has {len(weights)} tensors of weights, and gives {victim.clean.shape[1]}"
        )
    optimiser = torch.optim.Adam(weights, _RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _WARM_STEPS + _STEPS)
    values = {name: graph.edge_values[name] for name in victim.keywords}
    sharp, present = normalize(targets**_SHARPNESS, 1), torch.ones_like(graph.x[:, :1])
    with borrowed(model):
        for step in range(-_WARM_STEPS, _STEPS):
            optimiser.zero_grad()
            if step == 0:
                sparring = _Sparring(model, rules, targets.argmax(1), dice)
            x = _with_words_dropped(rules)
            if step >= 0:
                edits = sparring.next_edits(step)
                for numbers, outputs in sparring.engine.trainable(edits, x):
                    chances = (_LENIENCE * victim.scores(outputs).log_softmax(1)).exp()
                    loss = (sharp[edits.targets[numbers]] * (1 - chances)).sum() / _LENIENCE
                    (robustness * _EMPHASIS * loss / len(edits)).backward()
            model.train()
            scores = victim.scores(
                victim(
                    x * dropout(present, _ROW_DROPOUT * rules.rows.is_sparse),
                    graph.edge_index,
                    values,
                )
            )
            model.eval()
            ((1 - robustness) * cross_entropy(scores, targets)).backward()
            optimiser.step()
            schedule.step()
    return model.eval()


def _with_words_dropped(rules: Rules) -> Tensor:
    """Otherwise a model learns each node's own words by heart, and stops using the graph."""
    rows = rules.graph.features
    if not rules.rows.is_sparse or not isinstance(rows, Sparse):
        return rules.graph.x.clone()
    return replace(rows, values=dropout(rows.values, _WORD_DROPOUT)).to_dense()


class _Sparring:
    """Each node keeps its best edit, which now and then meets a challenger."""

    @torch.no_grad()
    def __init__(self, model: Module, rules: Rules, labels: Tensor, dice: Dice) -> None:
        self._model, self._rules, self._labels, self._dice = model, rules, labels, dice
        victim = Victim(model, rules.graph)
        self.engine = Engine(victim, calibrated(victim, rules, dice.split("calibration")).paths[0])
        self._nodes = dice.shuffled(rules.graph.nodes)[: _BATCH * _STEPS]
        self._best = rules.blank(self._nodes)

    @torch.no_grad()
    def next_edits(self, step: int) -> Edits:
        rules, dice = self._rules, self._dice.split(step)
        if step % _STEPS_EACH_GUIDE == 0:
            engine = Engine(Victim(self._model, rules.graph), self.engine.path)
            oracle = Oracle(Ledger(engine, rules, self._nodes), "white-box", dice, {})
            self._guide = Guide.from_clean_scores(oracle)
        places = (step * _BATCH + rules.graph.nodes[:_BATCH]) % len(self._nodes)
        nodes, guide = self._nodes[places], self._guide
        rank = (dice.each(len(nodes)).uniform(1) ** 3 * (guide.classes - 1)).long()
        rivals = guide.rivals(nodes).gather(1, rank)[:, 0]
        rows = rules.rows.best(guide.gains(nodes, rivals)).for_fakes(rules.nodes)
        style = _STYLES[int(dice.below(len(_STYLES)))]
        challengers = opening(rules, Lanes.of(rules, guide, nodes, rivals), rows, style)
        both = Edits.joined([self._best[places], challengers])
        own = self._labels[both.targets]

        def shortfall(numbers: Tensor, scores: Tensor) -> Tensor:
            nearest = scores.detach().scatter(1, own[numbers, None], -torch.inf).argmax(1)
            return -lead(scores, own[numbers], nearest)

        tried, answers, pull = [both], [], None
        for _ in range(_REWORDINGS):
            outputs, slopes = self.engine.gradients(both, shortfall)
            pull = slopes if pull is None else (pull + slopes) / 2
            both = replace(both, rows=rules.rows.best(pull).where((pull != 0).any(2), both.rows))
            tried.append(both)
            answers.append(outputs)
        scores = map(self.engine.victim.scores, [*answers, self.engine.outputs(both)])
        harms = torch.cat([shortfall(indices(len(both), own), each) for each in scores])
        winners = harms.view(-1, len(nodes)).argmax(0) * len(nodes) + indices(len(nodes), own)
        self._best[places] = best = Edits.joined(tried)[winners]
        return best
