"""How a baseline is put together and run."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.ga2c import Policy
from feint.attacks.search.scores import groups
from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Edits, Rows
from feint.core.ragged import indices, where
from feint.oracle.oracle import Oracle

# Each takes targets and one random stream for each of them.
RowMaker = Callable[[Tensor, Dice], Rows]
LinkMaker = Callable[[Tensor, Rows, Dice], Tensor]
EditMaker = Callable[[Tensor, Dice], Edits]
Method = Callable[[Oracle], EditMaker]


def mixed(
    source: Callable[[Oracle], RowMaker], wiring: Callable[[Oracle, RowMaker], LinkMaker]
) -> Method:
    def prepare(oracle: Oracle) -> EditMaker:
        make_rows = source(oracle)
        make_links = wiring(oracle, make_rows)

        def make(targets: Tensor, dice: Dice) -> Edits:
            rows = make_rows(targets, dice)
            return oracle.rules.edits(targets, rows, make_links(targets, rows, dice))

        return make

    return prepare


class Baseline(Attack):
    """Makes one edit a target and, as GA2C does, asks the victim after each of its edges.

    Args:
        setup_queries: What it learns from. Those that learn by queries need scores.
        policy: A trained GA2C policy, for the baselines that borrow one of its parts.
    """

    def __init__(
        self, name: str, method: Method, setup_queries: int, policy: Policy | None = None
    ) -> None:
        self.name, self.setup_queries = name, setup_queries
        self.access = "scores" if setup_queries else "labels"
        self._method, self._policy = method, policy

    def prepare(self, oracle: Oracle) -> None:
        if self._policy is not None:
            oracle.notes["policy"] = self._policy
        self._make = self._method(oracle)

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        for group in groups(oracle, targets):
            edits = self._make(group, oracle.dice.split("edit", group))
            links = oracle.rules.tidy(group, edits.links)
            order = indices(links[0].numel(), links).view_as(links[0])
            for step, new in enumerate(links.flatten(1).T):
                so_far = replace(edits, links=links.where(order <= step, NO_LINK))
                oracle.ask(so_far[where(oracle.standing(group) & ((new != NO_LINK) | (step == 0)))])
