"""What an audit works out once and uses for every target."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from torch import Tensor

from feint.attacks.base import Attack
from feint.core.clock import TimeLimit, check_time
from feint.core.dice import Dice
from feint.core.errors import RuleError
from feint.core.threat import Threat
from feint.oracle.calibration import Setting
from feint.oracle.engine import Engine
from feint.oracle.ledger import Allowance, Ledger
from feint.oracle.oracle import Oracle

Progress = Callable[[str, int, int, str], None]
"""Called with a stage's name, how much of it is done, how much there is, and a remark."""


class Examiner:
    """A suite with its shares of the budget."""

    def __init__(
        self,
        setting: Setting,
        suite: Sequence[Attack],
        threat: Threat,
        dice: Dice,
        limit: TimeLimit,
    ) -> None:
        self.setting, self.suite, self.limit = setting, suite, limit
        self.queries = _running_shares([attack.queries for attack in suite], threat.queries)
        self._setups = _running_shares([each.setup_queries for each in suite], threat.setup_queries)
        self.setup, self.dice, self._prepared = Allowance(), dice, set[int]()
        self._notes: dict[str, Any] = {}

    def ledger(self, setting: Setting, targets: Tensor, setup: Allowance | None = None) -> Ledger:
        engine = Engine(setting.victim, setting.paths[0])
        reference = setting.ordinary if setting.rules.graph.is_large else setting.paths[-1]
        return Ledger(engine, setting.rules, targets, setup, reference, setting.trusted)

    def oracle(self, number: int, ledger: Ledger, smaller: Ledger | None = None) -> Oracle:
        dice = self.dice.split(self.suite[number].name, number)
        return Oracle(ledger, self.setting.rules.access, dice, self._notes, smaller)

    def prepare(self, last: int, progress: Progress) -> None:
        """Let this attack learn, after those before it whose notes it may build on."""
        for number in [last] if self.suite[last].refines else range(last + 1):
            if number in self._prepared:
                continue
            attack, self.setup.allowed = self.suite[number], self._setups[number]
            settings = (each for each in (self.setting, self.setting.smaller) if each)
            ledgers = [
                self.ledger(each, each.rules.graph.nodes[:0], self.setup) for each in settings
            ]

            def show(name: str = attack.name) -> None:
                progress(f"{name} set-up", self.setup.spent, self.setup.allowed, "queries")

            with self.watching(attack, ledgers, show):
                attack.prepare(self.oracle(number, *ledgers))
            self._prepared.add(number)

    @contextmanager
    def watching(
        self, attack: Attack, ledgers: list[Ledger], show: Callable[[], None]
    ) -> Iterator[None]:
        for ledger in ledgers:
            ledger.on_query = show
        try:
            check_time()
            yield
        except RuleError as error:
            raise RuleError(f"the attack {attack.name!r} broke the rules: {error}") from error
        finally:
            for ledger in ledgers:
                ledger.on_query = None


def query_limits(suite: Sequence[Attack], threat: Threat) -> dict[str, int]:
    """The most queries for one target, and for set-up."""
    wishes = {
        "queries": sum(attack.queries for attack in suite),
        "setup_queries": sum(attack.setup_queries for attack in suite),
    }
    caps = {name: getattr(threat, name) for name in wishes}
    return wishes | {name: int(cap) for name, cap in caps.items() if cap is not None}


def _running_shares(wishes: list[int], cap: int | None) -> list[int]:
    """What may be spent by the end of each attack. What one leaves over goes to the next."""
    totals = list(accumulate(wishes))
    if cap is None:
        return totals
    return [-(-cap * total // max(totals[-1], 1)) for total in totals]
