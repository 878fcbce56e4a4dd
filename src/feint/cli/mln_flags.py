"""The flags of Alchemy, Tuffy and RockIt. Each is used, named as ignored, or refused."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from feint.core.errors import InputError

Command = Literal["infer", "learn", "both"]


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _one(text: str) -> list[str]:
    return [text]


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _count(text: str) -> int:
    if (count := int(text)) < 0:
        raise ValueError(text)
    return count


def _budgets(text: str) -> dict[str, int]:
    pairs = (part.split(":") for part in comma_list(text))
    return {name.strip(): _count(count) for name, count in pairs}


@dataclass(frozen=True)
class Flag:
    """`key` is its setting, or `ignored` or `refused`, and then `help` is the reason."""

    names: str
    key: str
    command: Command
    help: str
    read: Callable[[str], Any] | None = None


_SEARCH = "the search is exact, and -maxSeconds limits it"
_GROUNDING = "feint chooses how to ground"
_SAMPLER = "marginals are exact or by MC-SAT"
_OPTIMISER = "the optimiser is L-BFGS, or Adam where gradients are sampled"

FLAGS = [
    Flag("-i -mln -input", "programs", "both", "Program files, with commas between.", comma_list),
    Flag("-e -t -evidence -data", "evidence", "both", "Evidence or training files.", comma_list),
    Flag("-r -o -result -output", "result", "both", "The file to write.", str),
    Flag(
        "--dialect",
        "dialect",
        "both",
        "alchemy (the default), tuffy, rockit, pracmln or prac.",
        str,
    ),
    Flag("-q -query -ne", "query", "both", "What to query or predict: P,Q(x,A).", _one),
    Flag("-f -queryFile", "query_files", "both", "Files of queries, one a line.", comma_list),
    Flag("-seed", "seed", "both", "The same seed gives the same result.", _count),
    Flag("-m", "true_atoms", "infer", "MAP, writing the true atoms. Tuffy's and RockIt's default."),
    Flag("-a", "all_atoms", "infer", "MAP, writing each atom with 0 or 1."),
    Flag(
        "-ms -marginal -exact", "marginals", "infer", "Marginals. Alchemy's and pracmln's default."
    ),
    Flag("-p -simtp -bp", "other_sampler", "infer", f"Marginals too: {_SAMPLER}."),
    Flag("-dual", "dual", "infer", "Both, to the result's name plus .map and .marginal."),
    Flag(
        "-decision", "decision", "infer", "The actions, named by -q, of greatest expected utility."
    ),
    Flag("-cw", "closed", "infer", "Predicates to close.", comma_list),
    Flag(
        "--close-unqueried",
        "close_all",
        "infer",
        "pracmln's cw: close all but queried and exclusive ones.",
    ),
    Flag("-ow", "opened", "infer", "Predicates to keep open.", comma_list),
    Flag(
        "-queryEvidence",
        "query_evidence",
        "infer",
        "Only the queried atoms in the evidence are unknown.",
    ),
    Flag(
        "-maxSeconds -timeout --time-limit",
        "time_limit",
        "infer",
        "Seconds to search or sample (40). 0 or less: no limit.",
        _number,
    ),
    Flag("-gap", "gap", "both", "MAP or -margin stops within this share of its bound.", _number),
    Flag("-maxSteps -mcsatSamples", "steps", "infer", "Samples from each chain (1000).", _count),
    Flag("-burnMaxSteps", "burn_in", "infer", "Steps before the first sample (100).", _count),
    Flag(
        "-minProb", "least_probability", "infer", "Leave out atoms less likely than this.", _number
    ),
    Flag("-learnwt -learn", "learn", "both", "Learn weights, as `feint mln learn -d` does."),
    Flag("-g", "pseudo", "learn", "Pseudo-likelihood. The default without -ne."),
    Flag("-d", "conditional", "learn", "Conditional likelihood. The default with -ne."),
    Flag("-margin", "margin", "learn", "Max-margin. The default with -flips or -fakes."),
    Flag(
        "-flips",
        "flips",
        "learn",
        "Hold against this many flips a page: HasWord:2,Links:1.",
        _budgets,
    ),
    Flag("-fakes", "fakes", "learn", "Hold against this many added pages.", _count),
    Flag(
        "-fakeFlips", "fake_flips", "learn", "The true atoms of each of those, as -flips.", _budgets
    ),
    Flag(
        "-multipleDatabases",
        "apart",
        "learn",
        "Training files are independent. RockIt's and pracmln's always are.",
    ),
    Flag("-withEM", "missing", "learn", "Labels that are not stated are unknown, not false."),
    Flag("-noAddUnitClauses", "no_units", "learn", "Add no unit clause for each predicate."),
    Flag("-noPrior", "no_prior", "learn", "Use no prior."),
    Flag("-priorMean", "prior_mean", "learn", "By default each rule's weight, or 0.", _number),
    Flag(
        "-priorStdDev",
        "prior_deviation",
        "learn",
        "By default 100 for -g, 2 for -d, 0.2 for -margin.",
        _number,
    ),
    Flag(
        "-dNumIter -dMaxIter -gMaxIter",
        "iterations",
        "learn",
        "Most iterations (100; -margin: 2000).",
        _count,
    ),
    Flag("-iterations", "rounds", "both", "RockIt's samples, or rounds of learning.", _count),
    Flag("-mwsMaxSteps -tries -maxFlips -maxTries -isolution", "ignored", "both", _SEARCH, str),
    Flag("-lazy -lifted -nopart -activateAll -keepData", "ignored", "both", _GROUNDING),
    Flag(
        "-conf -para -threads", "ignored", "both", "the database and the solver are built in", str
    ),
    Flag("-dVP -dNewton -dCG", "ignored", "both", _OPTIMISER),
    Flag("-dLearningRate -infer", "ignored", "both", _OPTIMISER, str),
    Flag("-hybrid", "refused", "both", "hybrid models are not supported"),
    Flag(
        "-learnstruct -beamSize -maxNumPredicates -maxVars -minWt -penalty -startFromEmptyMLN",
        "refused",
        "both",
        "structure learning is not supported",
    ),
]
_BY_NAME = {name: flag for flag in FLAGS for name in flag.names.split()}


class Settings:
    """A command line. What the command never takes is reported as ignored."""

    def __init__(self, arguments: list[str]) -> None:
        self._values: dict[str, Any] = {}
        self._spellings: dict[str, str] = {}
        self._notes: list[str] = []
        rest = list(reversed(arguments))
        while rest:
            name, equals, attached = rest.pop().partition("=")
            if name not in _BY_NAME:
                raise InputError(f"{name} is not a flag of this command; --help lists them")
            flag, value = _BY_NAME[name], True
            if flag.key == "refused":
                raise InputError(f"{name} is refused: {flag.help}")
            if flag.read is not None:
                if not equals and (not rest or rest[-1] in _BY_NAME):
                    raise InputError(f"{name} needs a value")
                text = attached if equals else rest.pop()
                try:
                    value = flag.read(text)
                except ValueError as error:
                    raise InputError(f"{name} cannot be {text!r}") from error
            elif equals:
                raise InputError(f"{name} takes no value")
            self._set(name, flag, value)

    def take(self, key: str, default: Any = None) -> Any:
        self._spellings.pop(key, None)
        return self._values.get(key, default)

    def need(self, key: str) -> Any:
        if not self.take(key):
            flag = next(flag for flag in FLAGS if flag.key == key)
            raise InputError(
                f"{flag.names.split()[0]} is required: {flag.help[0].lower()}{flag.help[1:]}"
            )
        return self.take(key)

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: self.take(key) for key in keys if key in self._values}

    def notes(self) -> list[str]:
        unused = [f"{name} is ignored: it does not apply here" for name in self._spellings.values()]
        return self._notes + unused

    def _set(self, name: str, flag: Flag, value: Any) -> None:
        if flag.key == "ignored":
            self._notes.append(f"{name} is ignored: {flag.help}")
            return
        if flag.key == "other_sampler":
            self._notes.append(f"{name} gives marginals, but its method is ignored: {_SAMPLER}")
        if isinstance(value, list):
            value = self._values.get(flag.key, []) + value
        elif self._values.get(flag.key, value) != value:
            raise InputError(f"{name} is given twice, with different values")
        self._values[flag.key], self._spellings[flag.key] = value, name


def help_text(command: Command) -> str:
    lines = []
    for flag in FLAGS:
        if flag.command in (command, "both") and flag.key not in ("ignored", "refused"):
            names = ", ".join(flag.names.split()) + (" VALUE" if flag.read else "")
            lines.append(f"{names:<42}{flag.help}")
    return "\b\n" + "\n".join(lines)
