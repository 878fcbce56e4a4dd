"""The attacks that see only labels."""

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.search.climb import Climb
from feint.attacks.search.guide import Guide
from feint.attacks.search.lessons import ROWS_PER_NODE, Lesson, lesson
from feint.attacks.search.moves import OPENINGS, Lanes, opening, varied
from feint.attacks.search.scores import VictimJudge, groups
from feint.attacks.search.surrogate import surrogate
from feint.core.edits import Edits
from feint.core.ragged import unroll, where
from feint.oracle.oracle import Oracle

_JITTERS = (2.0, 1.5, 1.0, 1.0)
_NODES_CONSIDERED = 3
_TRIES = 8


class Transfer(Attack):
    """Fits a surrogate to the victim's labels, climbs on that, and tries each step for real."""

    name = "transfer"
    queries = 150
    setup_queries = 48_000

    def prepare(self, oracle: Oracle) -> None:
        self._guide = oracle.notes["guide"] = _taught_by_labels(oracle.rehearsal).moved_to(oracle)

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        guide = self._guide
        for group in groups(oracle, targets):
            Climb(oracle.rules, guide, _SurrogateJudge(oracle, guide), group, oracle.dice).run()


class LabelSearch(Attack):
    """Tries ever new rows, rivals and wirings, in case the surrogate misjudges which are best."""

    name = "label-search"
    queries = 340

    def prepare(self, oracle: Oracle) -> None:
        self._guide = oracle.notes.get("guide") or surrogate(oracle.rehearsal).moved_to(oracle)

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        rules, guide = oracle.rules, self._guide
        for group in groups(oracle, targets, _TRIES):
            turn = 0
            while len(group := group[oracle.standing(group)]):
                owner, attempt = unroll(oracle.left(group).clamp(max=_TRIES))
                dice = oracle.dice.split(group[owner], turn, attempt)
                rank = (dice.uniform(1) ** 3 * (guide.classes - 1)).long()
                rivals = guide.rivals(group)[owner].gather(1, rank)[:, 0]
                lanes = Lanes.of(rules, guide, group[owner], rivals)
                gains = guide.gains(lanes.targets, rivals)
                rows = rules.rows.jittered(gains, dice.uniform(1), dice).for_fakes(rules.nodes)
                edits = opening(rules, lanes, rows, OPENINGS[(turn + 1) % len(OPENINGS)])
                oracle.ask(varied(rules, lanes, edits, gains[:, None], dice.chance(0.4), dice))
                turn += 1


class _SurrogateJudge(VictimJudge):
    def __init__(self, oracle: Oracle, guide: Guide) -> None:
        super().__init__(oracle, with_slopes=False)
        self._guide = guide

    def __call__(self, edits: Edits, rivals: Tensor) -> tuple[Tensor, None]:
        self._oracle.ask(edits)
        return self._guide.margins(edits, rivals), None


def _taught_by_labels(oracle: Oracle) -> Guide:
    guide, taught = surrogate(oracle), list[tuple[Lesson, Tensor]]()
    count = oracle.setup_left // (len(_JITTERS) * ROWS_PER_NODE)
    for number, jitter in enumerate(_JITTERS if count else ()):
        dice = oracle.dice.split("lesson", number)
        nodes = dice.each(_NODES_CONSIDERED * count).below(oracle.graph.size)
        offered = lesson(oracle, guide, nodes, jitter, dice)
        # A label tells most where it could go either way.
        doubt = guide.margins(offered.edits[::ROWS_PER_NODE], offered.rivals[::ROWS_PER_NODE]).abs()
        chosen = torch.zeros_like(nodes, dtype=torch.bool)
        chosen[doubt.argsort(stable=True)[:count]] = True
        kept = where(chosen.repeat_interleave(ROWS_PER_NODE))
        asked = Lesson(offered.edits[kept], offered.rivals[kept])
        taught.append((asked, oracle.probe(asked.edits).labels))
        guide = surrogate(oracle, taught)
    return guide
