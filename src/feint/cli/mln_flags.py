"""The flags of Alchemy, Tuffy and RockIt. Each is used, named as ignored, or refused."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from feint.core.errors import InputError

Command = Literal["infer", "learn", "score"]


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


def _deviations(text: str) -> str | tuple[float, ...]:
    return text if text == "cv" else tuple(map(_number, text.split(",")))


def _scaled(factor: float) -> Callable[[str], float]:
    return lambda text: factor * _number(text)


def _budgets(text: str) -> dict[str, int]:
    pairs = (part.split(":") for part in comma_list(text))
    return {name.strip(): _count(count) for name, count in pairs}


@dataclass(frozen=True)
class Flag:
    """`key` is its setting, or `ignored` or `refused`, and then `help` is the reason.

    `command` names those whose help lists it.
    """

    names: str
    key: str
    command: str
    help: str
    read: Callable[[str], Any] | None = None


def _ignored(reason: str, with_values: str, switches: str) -> list[Flag]:
    return [Flag(with_values, "ignored", "", reason, str), Flag(switches, "ignored", "", reason)]


_SEARCH = "the search is exact, and -maxSeconds limits it"
_GROUNDING = "feint chooses how to ground"
_SAMPLER = "marginals are exact, or sampled until they converge"
_OPTIMISER = "the optimiser is L-BFGS, or Newton's method where gradients are sampled"

_BOTH = "infer learn"
_ALL = "infer learn score"

FLAGS = [
    Flag("-i -mln -input", "programs", _ALL, "Program files, with commas between.", comma_list),
    Flag(
        "-e -t -evidence -data", "evidence", _ALL, "Evidence, training or test files.", comma_list
    ),
    Flag("-r -o -result -output", "result", _BOTH, "The file to write.", str),
    Flag(
        "--dialect",
        "dialect",
        _ALL,
        "alchemy (the default), tuffy, rockit, pracmln or prac.",
        str,
    ),
    Flag("-q -query -ne", "query", _ALL, "What to query or predict: P,Q(x,A).", _one),
    Flag("-f -queryFile", "query_files", _ALL, "Files of queries, one a line.", comma_list),
    Flag("-seed", "seed", _ALL, "The same seed gives the same result.", _count),
    Flag("-m", "true_atoms", "infer", "MAP, writing the true atoms. Tuffy's and RockIt's default."),
    Flag("-a", "all_atoms", "infer", "MAP, writing each atom with 0 or 1."),
    Flag(
        "-ms -marginal -exact", "marginals", "infer", "Marginals. Alchemy's and pracmln's default."
    ),
    Flag(
        "-p -simtp -bp -efbp -gibbs -mcsat -jt",
        "other_sampler",
        "infer",
        f"Marginals too: {_SAMPLER}.",
    ),
    Flag("-dual", "dual", "infer", "Both, to the result's name plus .map and .marginal."),
    Flag(
        "-decision", "decision", "infer", "The actions, named by -q, of greatest expected utility."
    ),
    Flag("-cw -closedWorld", "closed", "infer", "Predicates to close.", comma_list),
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
        _ALL,
        "Seconds in all (40; learning: 600). 0 or less: no limit.",
        _number,
    ),
    Flag("-gap", "gap", _BOTH, "MAP or -margin stops within this share of its bound.", _number),
    Flag("-maxSteps -mcsatSamples", "steps", "infer", "Most samples from each chain.", _count),
    Flag("-burnMaxSteps", "burn_in", "infer", "Sweeps before the first sample (100).", _count),
    Flag(
        "-minProb", "least_probability", "infer", "Leave out atoms less likely than this.", _number
    ),
    Flag("-learnwt -learn", "learn", _BOTH, "Learn weights, as `feint mln learn -d` does."),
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
        "learn score",
        "The files are independent. RockIt's and pracmln's always are.",
    ),
    Flag("-withEM", "missing", "learn score", "Labels that are not stated are unknown, not false."),
    Flag("-noAddUnitClauses", "no_units", "learn", "Add no unit clause for each predicate."),
    Flag("-noPrior", "no_prior", "learn", "Use no prior."),
    Flag("-priorMean", "prior_mean", "learn", "By default each rule's weight, or 0.", _number),
    Flag(
        "-priorStdDev",
        "prior_deviation",
        "learn",
        "100 for -g, 2 for -d, 0.2 for -margin. cv, or a list such as 0.1,1,10: cross-validate.",
        _deviations,
    ),
    Flag(
        "-dNumIter -dMaxIter -gMaxIter",
        "iterations",
        "learn",
        "Most iterations (2000).",
        _count,
    ),
    Flag("-iterations", "rounds", _BOTH, "RockIt's samples, or rounds of learning.", _count),
    Flag("-dMaxSec", "learning_time", "learn", "The time limit, as Alchemy names it.", _number),
    Flag("-dMaxMin", "learning_time", "", "", _scaled(60)),
    Flag("-dMaxHour", "learning_time", "", "", _scaled(3600)),
    Flag("--explain", "explain", "infer", "MAP, and the ground rules that hold this atom.", _one),
    Flag("--json", "json", "score", "Print JSON."),
    *_ignored(
        _SEARCH,
        "-mwsMaxSteps -tries -targetWt -heuristic -tabuLength -walksatType -maxFlips -maxTries "
        "-randomStep -softT -sa -SA -SAInterval -SATempDownRatio -MaxSeconds -isolution "
        "-dMwsMaxSubsequentSteps",
        "-breakHardClauses -hard -lazyLowState -dontBreak",
    ),
    *_ignored(
        _SAMPLER,
        "-minSteps -burnMinSteps -numChains -numSolutions -saRatio -saTemperature -subInterval "
        "-numRuns -numSwap -delta -gamma -epsilonError -fracConverged -samplesPerTest -convThresh "
        "-convIterations -mcsatParam -mcsatDumpInt -gibbsThinning -serialmix -iterSpan",
        "-lateSa -testConvergence -PrintSamplePerIteration -mcsatCumulative",
    ),
    *_ignored(
        _GROUNDING,
        "-memLimit -hcCreateType -hcCreateNoise -lncIter -noHC",
        "-lazy -lazyNoApprox -lifted -useHC -useCT -explicitRep -nopart -activateAll -keepData "
        "-partComponent -nopush -key",
    ),
    *_ignored(
        "the database and the solver are built in",
        "-conf -para -threads -innerPara -db",
        "-gp -snap -dbNeedTranslate",
    ),
    *_ignored(
        _OPTIMISER,
        "-dLearningRate -dMomentum -infer -cgLambda -cgMaxLambda -cgMinLLChange -gConvThresh "
        "-sgdStepSize -sgdDecay -sgdMetaSample -sgdMU",
        "-dVP -dNewton -dCG -dNoPW -cgNoPrecond -dInitWithLogOdds -periodic",
    ),
    *_ignored("pseudo-likelihood weighs all atoms alike", "", "-gNoEqualPredWt"),
    *_ignored("feint keeps no log", "-verbose -dribble -lineHeader", "-debug -log"),
    *_ignored(
        "results are plain text, in the dialect's usual layout",
        "",
        "-gz -printResultsAsPrologFacts -rawString",
    ),
    Flag("-hybrid -propstdev -contSamples", "refused", "", "hybrid models are not supported"),
    Flag("-outputNetwork -counts -mle", "refused", "", "that kind of result is not supported"),
    Flag(
        "-learnstruct -beamSize -maxNumPredicates -maxVars -minWt -penalty -startFromEmptyMLN",
        "refused",
        "",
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
            elif flag.key == "ignored" and rest[-1:] in (["true"], ["false"], ["0"], ["1"]):
                rest.pop()  # Alchemy lets some switches take a truth value.
            elif equals:
                raise InputError(f"{name} takes no value")
            self._set(name, flag, value)

    def take(self, key: str, default: Any = None) -> Any:
        self._spellings.pop(key, None)
        return self._values.get(key, default)

    def has(self, key: str) -> bool:
        return key in self._values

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
        if command in flag.command.split() and flag.key not in ("ignored", "refused"):
            names = ", ".join(flag.names.split()) + (" VALUE" if flag.read else "")
            lines.append(f"{names:<43}{flag.help}")
    return "\b\n" + "\n".join(lines)
