"""`feint mln infer`, `feint mln learn` and `feint mln score`."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from feint.cli.games import game, webspam
from feint.cli.mln_flags import Settings, help_text
from feint.cli.mln_runs import delivered, run, say, shows_progress
from feint.cli.options import spare_inputs
from feint.core.errors import InputError
from feint.core.files import write_atomically
from feint.core.plural import counted

if TYPE_CHECKING:
    from feint.mln import MapResult, Marginals, Outcome, Program, Score

app = typer.Typer(no_args_is_help=True, help="Markov logic: inference, weight learning and games.")
app.command()(game)
app.command()(webspam)
_RAW = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.command(context_settings=_RAW, epilog=help_text("infer"))
def infer(context: typer.Context) -> None:
    """Find the most probable world, with a proof, or the probability of each atom."""
    run_infer(context.args)


@app.command(context_settings=_RAW, epilog=help_text("learn"))
def learn(context: typer.Context) -> None:
    """Learn a program's weights."""
    run(lambda: _learn(Settings(context.args)))


@app.command(context_settings=_RAW, epilog=help_text("score"))
def score(context: typer.Context) -> None:
    """Score a program on held-out databases, by likelihood and AUC."""
    run(lambda: _score(Settings(context.args)))


@app.command(context_settings=_RAW, hidden=True)
def learnstruct() -> None:
    raise InputError("structure learning is not supported; `feint mln learn` learns weights")


def run_infer(arguments: list[str]) -> None:
    settings = Settings(arguments)
    run(lambda: (_learn if settings.given("learn") else _infer)(settings))


def _infer(settings: Settings) -> bool:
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
    usual = "true_atoms" if program.dialect.clausal or settings.has("explain") else "marginals"
    mode = next(iter(modes), usual)
    options = settings.given("closed", "opened", "query_evidence") | _effort(settings)
    if mode == "decision":
        return _decide(settings, program, query, evidence, options)
    if "closed" not in options and settings.take("close_all"):
        options["closed"] = True
    best = mode in ("true_atoms", "all_atoms", "dual")
    chances = mode not in ("true_atoms", "all_atoms")
    searching = settings.given("gap") if best else {}
    explained = _atoms_to_explain(settings, program) if best else []
    sampling = settings.given("steps", "burn_in") if chances else {}
    if chances and "steps" not in sampling and (rounds := settings.take("rounds")):
        sampling["steps"] = rounds
    least = settings.take("least_probability", 0.0) if chances else 0.0
    paths = [
        _output(settings, program, suffix)
        for suffix in ([".map", ".marginal"] if mode == "dual" else [""])
    ]
    say(settings.notes())

    def write_world(found: "MapResult") -> bool:
        text = outputs.map_text(found, with_values=mode == "all_atoms")
        explanations = [found.explain(atom) for atom in explained]
        write_atomically(paths[0], text)
        print(found, *explanations, sep="\n")
        return True

    def write_marginals(found: "Marginals") -> bool:
        write_atomically(paths[-1], outputs.marginals_text(found, least))
        print(found)
        return found.converged

    options |= {"program": program, "evidence": evidence, "query": query}
    if best:
        delivered(lambda: mln.most_probable(**options, **searching), write_world)
    if not chances:
        return True
    return delivered(lambda: mln.marginals(**options, **sampling), write_marginals)


def _atoms_to_explain(settings: Settings, program: "Program") -> list[str]:
    """They are checked now, so that a slip does not wait for the search."""
    texts: list[str] = settings.take("explain", [])
    if texts:
        from feint.mln.explanation import parse_ground_atom

        for text in texts:
            parse_ground_atom(program, text)
    return texts


def _effort(settings: Settings) -> dict[str, Any]:
    options = settings.given("time_limit", "seed") | {"progress": shows_progress()}
    if options.get("time_limit", 1) <= 0:
        options["time_limit"] = None
    return options


def _decide(
    settings: Settings,
    program: "Program",
    query: list[Any],
    evidence: list[Any],
    options: dict[str, Any],
) -> bool:
    from feint import mln
    from feint.mln.syntax import outputs

    if options.pop("query_evidence", False):
        raise InputError("-queryEvidence does not go with -decision")
    path = _output(settings, program)
    say(settings.notes())

    def write(outcome: "Outcome") -> bool:
        write_atomically(path, outputs.decision_text(outcome))
        print(outcome)
        return outcome.converged

    return delivered(lambda: mln.decide(program, evidence, _predicates(query), **options), write)


def _score(settings: Settings) -> bool:
    from feint import mln

    program, query, test = _inputs(settings)
    test = _databases(settings, program, test)
    options = settings.given("missing") | _effort(settings)
    as_json = settings.take("json")
    say(settings.notes())

    def show(found: "Score") -> bool:
        print(found.to_json() if as_json else found)
        return found.converged

    return delivered(lambda: mln.score(program, test, _predicates(query), **options), show)


def _databases(settings: Settings, program: "Program", paths: list[Any]) -> list[Any]:
    """Alchemy and Tuffy merge their files into one database, unless told not to."""
    settings.need("evidence")
    if settings.take("apart") or program.dialect.family not in ("alchemy", "tuffy"):
        return paths
    return [paths]


def _predicates(query: list[Any]) -> list[str]:
    from feint.mln.logic import Atom

    return [each.predicate for each in query if isinstance(each, Atom)]


def _learn(settings: Settings) -> bool:
    from feint import mln

    program, query, training = _inputs(settings)
    family = program.dialect.family
    training = _databases(settings, program, training)
    methods = settings.given("pseudo", "conditional", "margin")
    if len(methods) > 1:
        raise InputError("give one of -g, -d and -margin")
    if "conditional" in methods and not query and family != "rockit":
        raise InputError("-d needs the predicates to predict, with -ne")
    options = settings.given("missing", "prior_mean", "iterations")
    options |= _effort(settings)
    if (limit := settings.take("learning_time")) is not None:
        options["time_limit"] = limit if limit > 0 else None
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
    say(settings.notes())

    def write(learnt: "Program") -> bool:
        assert learnt.training is not None
        mln.write_program(learnt, path)
        count = sum(len(rule.instances) for rule in learnt.rules)
        print(f"{counted(count, 'rule')} written to {path}; learning {learnt.training}")
        return learnt.training.converged

    warnings.simplefilter("ignore", mln.NotConvergedWarning)  # The summary says so.
    return delivered(
        lambda: mln.learn(program, training, predict=predict, method=method, **options), write
    )


def _inputs(settings: Settings) -> tuple["Program", list[Any], list[Any]]:
    from feint.mln import read_program
    from feint.mln.syntax.queries import parse_queries, read_queries

    program = read_program(settings.need("programs"), settings.take("dialect"))
    query = parse_queries(program, settings.take("query", []))
    query += [
        each for path in settings.take("query_files", []) for each in read_queries(program, path)
    ]
    return program, query, settings.take("evidence", [])


def _output(settings: Settings, program: "Program", suffix: str = "") -> Path:
    from feint.mln.syntax.projects import file_of

    path = Path(settings.need("result") + suffix)
    inputs = [
        *program.files,
        *program.databases,
        *settings.take("evidence", []),
        *settings.take("query_files", []),
    ]
    if path.is_dir():
        raise InputError(f"{path} is a folder, but the result is a file")
    spare_inputs(path, *map(file_of, inputs))
    return path
