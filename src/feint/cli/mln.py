"""`feint mln infer` and `feint mln learn`."""

import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from feint.cli.games import game, webspam
from feint.cli.mln_flags import Settings, help_text
from feint.cli.options import spare_inputs
from feint.core.errors import InputError
from feint.core.files import write_atomically

if TYPE_CHECKING:
    from feint.mln import Program

app = typer.Typer(no_args_is_help=True, help="Markov logic: inference, weight learning and games.")
app.command()(game)
app.command()(webspam)
_RAW = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.command(context_settings=_RAW, epilog=help_text("infer"))
def infer(context: typer.Context) -> None:
    """Find the most probable world, with a proof, or the probability of each atom."""
    settings = Settings(context.args)
    (_learn if settings.given("learn") else _infer)(settings)


@app.command(context_settings=_RAW, epilog=help_text("learn"))
def learn(context: typer.Context) -> None:
    """Learn a program's weights."""
    _learn(Settings(context.args))


@app.command(context_settings=_RAW, hidden=True)
def learnstruct() -> None:
    raise InputError("structure learning is not supported; `feint mln learn` learns weights")


def _infer(settings: Settings) -> None:
    from feint import mln
    from feint.mln.syntax import outputs

    program, query, evidence = _inputs(settings)
    if not query and program.dialect.family in ("alchemy", "tuffy"):
        raise InputError("say what to query, with -q or -f")
    modes = settings.given(
        "true_atoms", "all_atoms", "marginals", "other_sampler", "dual", "decision"
    )
    if len(modes) > 1:
        raise InputError("give one of -m, -a, -ms, -dual and -decision")
    mode = next(iter(modes), "true_atoms" if program.dialect.clausal else "marginals")
    options = settings.given("closed", "opened", "query_evidence", "time_limit", "seed")
    if options.get("time_limit", 1) <= 0:
        options["time_limit"] = None
    if mode == "decision":
        _decide(settings, program, query, evidence, options)
        return
    if "closed" not in options and settings.take("close_all"):
        options["closed"] = True
    best, chances = (
        mode in ("true_atoms", "all_atoms", "dual"),
        mode not in ("true_atoms", "all_atoms"),
    )
    searching = settings.given("gap") if best else {}
    sampling = settings.given("steps", "burn_in") if chances else {}
    if chances and "steps" not in sampling and (rounds := settings.take("rounds")):
        sampling["steps"] = rounds
    least = settings.take("least_probability", 0.0) if chances else 0.0
    paths = [
        _output(settings, program, suffix)
        for suffix in ([".map", ".marginal"] if mode == "dual" else [""])
    ]
    _say(settings.notes())
    if best:
        found = mln.most_probable(program, evidence, query, **options, **searching)
        write_atomically(paths[0], outputs.map_text(found, with_values=mode == "all_atoms"))
        print(found)
    if chances:
        marginals = mln.marginals(program, evidence, query, **options, **sampling)
        write_atomically(paths[-1], outputs.marginals_text(marginals, least))
        print(marginals)


def _decide(
    settings: Settings,
    program: "Program",
    query: list[Any],
    evidence: list[Any],
    options: dict[str, Any],
) -> None:
    from feint import mln
    from feint.mln.syntax import outputs

    if options.pop("query_evidence", False):
        raise InputError("-queryEvidence does not go with -decision")
    path = _output(settings, program)
    _say(settings.notes())
    outcome = mln.decide(program, evidence, _predicates(query), **options)
    write_atomically(path, outputs.decision_text(outcome))
    print(outcome)


def _predicates(query: list[Any]) -> list[str]:
    from feint.mln.logic import Atom

    return [each.predicate for each in query if isinstance(each, Atom)]


def _learn(settings: Settings) -> None:
    from feint import mln
    from feint.mln.syntax.databases import one_database

    program, query, training = _inputs(settings)
    family = program.dialect.family
    settings.need("evidence")
    if not settings.take("apart") and family in ("alchemy", "tuffy"):
        training = [one_database(program, training)]
    methods = settings.given("pseudo", "conditional", "margin")
    if len(methods) > 1:
        raise InputError("give one of -g, -d and -margin")
    if "conditional" in methods and not query and family != "rockit":
        raise InputError("-d needs the predicates to predict, with -ne")
    options = settings.given("missing", "prior_mean", "iterations", "seed")
    options |= (
        {"prior_deviation": math.inf}
        if settings.take("no_prior")
        else settings.given("prior_deviation")
    )
    if "iterations" not in options and (rounds := settings.take("rounds")):
        options["iterations"] = rounds
    if settings.take("no_units"):
        options["unit_clauses"] = False
    usual = "conditional" if settings.take("learn") or family == "rockit" else None
    if budgets := settings.given("flips", "fakes", "fake_flips"):
        options["adversary"], usual = mln.Adversary(**budgets), "margin"
    method: Any = next(iter(methods), usual)
    options |= settings.given("gap") if method == "margin" else {}
    path, predict = _output(settings, program), _predicates(query)
    _say(settings.notes())
    with _warnings_said():
        learnt = mln.learn(program, training, predict=predict, method=method, **options)
    mln.write_program(learnt, path)
    print(f"{sum(len(rule.instances) for rule in learnt.rules):,} rules written to {path}")


def _inputs(settings: Settings) -> tuple["Program", list[Any], list[Any]]:
    from feint.mln import read_program
    from feint.mln.syntax.queries import parse_queries, read_queries

    with _warnings_said():
        program = read_program(settings.need("programs"), settings.take("dialect"))
    query = parse_queries(program, settings.take("query", []))
    query += [
        each for path in settings.take("query_files", []) for each in read_queries(program, path)
    ]
    return program, query, settings.take("evidence", [])


def _output(settings: Settings, program: "Program", suffix: str = "") -> Path:
    path = Path(settings.need("result") + suffix)
    inputs = [
        *program.files,
        *program.databases,
        *settings.take("evidence", []),
        *settings.take("query_files", []),
    ]
    if path.is_dir():
        raise InputError(f"{path} is a folder, but the result is a file")
    spare_inputs(path, *inputs)
    return path


@contextmanager
def _warnings_said() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    _say([str(each.message) for each in caught])


def _say(notes: list[str]) -> None:
    for note in notes:
        print(f"feint: {note}", file=sys.stderr)
