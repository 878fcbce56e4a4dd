"""How a game or a decision turns out."""

import json
from dataclasses import dataclass, field

from feint.mln.problem import Problem
from feint.mln.results import Status, conflict_message


@dataclass(frozen=True, repr=False)
class Outcome:
    """
    Attributes:
        status: `optimal` is proved. If `feasible`, `bound` says how much more the leader might get.
        utility: What each agent gets, or can expect.
        moves: The atoms that each agent makes true.
        margin: Half the 95% interval of each utility, if it was sampled.
        searched: Whether the moves come from local search or from estimates, and prove nothing.
        converged: Whether the sampler always did. If not, the moves may be poor.
        state: The predicates that no agent controls and the evidence leaves open.
    """

    status: Status
    utility: dict[str, float] = field(default_factory=dict)
    bound: float | None = None
    moves: dict[str, list[str]] = field(default_factory=dict)
    margin: dict[str, float] = field(default_factory=dict)
    searched: bool = False
    conflict: list[str] = field(default_factory=list)
    problem: Problem | None = None
    converged: bool = True
    state: list[str] = field(default_factory=list)

    def actions(self) -> list[str]:
        """Every atom that an agent had to decide."""
        if self.problem is None:
            return []
        return [text for pair in self.problem.open_atoms() for text in self.problem.texts(*pair)]

    @property
    def true(self) -> list[str]:
        return [atom for atoms in self.moves.values() for atom in atoms]

    def to_json(self) -> str:
        document: dict[str, object] = {
            "status": self.status,
            "utility": self.utility,
            "bound": self.bound,
            "true": self.true,
        }
        extras = {"margin": self.margin, "searched": self.searched, "conflict": self.conflict}
        extras["state"] = self.state
        document |= {name: value for name, value in extras.items() if value}
        if self.margin:
            document["converged"] = self.converged
        return json.dumps(document, ensure_ascii=False)

    def __repr__(self) -> str:
        if self.status == "infeasible":
            return conflict_message(self.conflict)
        how = ", by search on estimates" if self.searched else ""
        lines = [f"{self.status}{how}: {next(iter(self.utility))} can get at most {self.bound:.6g}"]
        for agent, utility in self.utility.items():
            margin = f" ± {self.margin[agent]:.2g}" if self.margin else ""
            move = " ".join(self.moves[agent]) or "does nothing"
            lines.append(f"{agent} gets {utility:.6g}{margin}: {move}")
        if self.state:
            lines.append(f"Left to chance, as state: {', '.join(self.state)}")
        if not self.converged:
            lines.insert(0, "did not converge: the sampler's chains disagree on the state")
        return "\n".join(lines)
