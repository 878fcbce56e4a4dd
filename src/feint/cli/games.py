"""`feint mln game` and `feint mln webspam`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from feint.cli.mln_flags import comma_list
from feint.cli.mln_runs import delivered, run, shows_progress
from feint.core.errors import InputError
from feint.core.files import write_atomically

if TYPE_CHECKING:
    from feint.mln import Outcome


def game(
    programs: Annotated[str, Option("-i", help="Program files, with commas between.")],
    evidence: Annotated[str, Option("-e", help="Evidence files.")] = "",
    method: Annotated[
        Literal["exact", "lagrangian"], Option(help="The second only bounds.")
    ] = "exact",
    ties: Annotated[
        Literal["leader", "against"], Option(help="Whose way the follower's ties go.")
    ] = "leader",
    epsilon: Annotated[float, Option(help="The follower may play this far below its best.")] = 0.0,
    references: Annotated[int, Option(help="Reference actions for the Lagrangian method.")] = 1,
    closed: Annotated[str, Option("-cw", help="Predicates to close.")] = "",
    opened: Annotated[str, Option("-ow", help="Predicates to keep open, as state.")] = "",
    time_limit: Annotated[float, Option(help="Seconds. 0: no limit.")] = 40,
    gap: Annotated[float, Option(help="Stop within this share of the bound.")] = 0.0,
    seed: Annotated[int, Option(min=0, help="For sampled utilities.")] = 0,
    dialect: Annotated[
        Literal["alchemy", "pracmln", "prac"] | None, Option(help="[default: alchemy]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Find the leader's best move in a Stackelberg game, and the follower's response."""
    from feint import mln

    def solve() -> "Outcome":
        return mln.play(
            mln.read_program(comma_list(programs), dialect),
            comma_list(evidence),
            method=method,
            ties=ties,
            epsilon=epsilon,
            references=references,
            closed=comma_list(closed),
            opened=comma_list(opened),
            time_limit=time_limit or None,
            gap=gap,
            seed=seed,
            progress=shows_progress(),
        )

    def show(outcome: "Outcome") -> bool:
        print(outcome.to_json() if as_json else outcome)
        return outcome.converged

    run(lambda: delivered(solve, show))


def webspam(
    out: Annotated[Path, Option(file_okay=False, help="For the game's files and the plot.")] = Path(
        "feint-webspam"
    ),
    webkb: Annotated[
        Path | None, Option(dir_okay=False, help="A WebKB site's .content file.")
    ] = None,
    spam_class: Annotated[str, Option(help="The WebKB class that stands in for spam.")] = "student",
    cost: Annotated[float, Option(min=0, help="Of one change. A page that passes earns 1.")] = 0.1,
    method: Annotated[
        Literal["exact", "lagrangian"], Option(help="The second only bounds.")
    ] = "exact",
) -> None:
    """An example: a spammer changes words and links to get pages past a learnt filter."""
    from feint.webspam import Contest, evasion_plot, generated_site, read_webkb

    if webkb is None:
        site, training = generated_site(60, seed=0), [generated_site(300, seed=1)]
    else:
        others = [
            path for path in sorted(webkb.parent.glob("*.content")) if path.name != webkb.name
        ]
        if not others:
            raise InputError(
                f"the filter learns from the other .content files, and {webkb.parent} has none"
            )
        site, *training = (read_webkb(path, spam_class) for path in [webkb, *others])
    contest = Contest(site, training)
    print(contest.story(contest.solve(cost, method), cost))
    write_atomically(out / "game.mln", contest.program(cost))
    write_atomically(out / "site.db", contest.evidence)
    write_atomically(out / "evasion.png", evasion_plot(contest, method))
    print(f"\nThe game, its evidence and a plot of evasion against cost are in {out}")
