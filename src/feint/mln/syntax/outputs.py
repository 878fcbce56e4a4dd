"""Result files, in each dialect's own layout."""

from typing import TYPE_CHECKING

from feint.core.errors import InputError
from feint.mln.results import MapResult, Marginals

if TYPE_CHECKING:
    from feint.mln.games.outcome import Outcome

_BAR = 30


def map_text(result: MapResult, with_values: bool) -> str:
    dialect = result.problem.dialect
    if with_values or dialect.family == "pracmln":
        return "".join(f"{atom} {truth:d}\n" for atom, truth in result.to_dict().items())
    return "".join(f"{atom}\n" for atom in result.true_atoms(with_evidence=dialect.clausal))


def decision_text(outcome: "Outcome") -> str:
    if outcome.status == "infeasible":
        raise InputError(repr(outcome))
    (utility,), true = outcome.utility.values(), set(outcome.true)
    actions = (f"{atom} {atom in true:d}\n" for atom in outcome.actions())
    return "".join([f"Max. Utility: {utility:.6g}\n", *actions])


def marginals_text(result: Marginals, least: float) -> str:
    layout = {
        "alchemy": "{atom} {chance:.6g}\n",
        "tuffy": "{chance:.4f}\t{atom}\n",
        "rockit": "{chance:.6f}   {atom}\n",
        "pracmln": "[{bar}] {percent:8.4f} % {atom}\n",
    }[result.problem.dialect.family]
    return "".join(
        layout.format(
            atom=atom,
            chance=chance,
            percent=100 * chance,
            bar=("#" * round(_BAR * chance)).ljust(_BAR),
        )
        for atom, chance in result.to_dict().items()
        if chance >= least
    )
