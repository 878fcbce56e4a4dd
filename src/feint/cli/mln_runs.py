"""How the Markov logic commands end: warnings, Ctrl-C and exit codes."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

BAD_INPUT = 2
NOT_CONVERGED = 3
INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def run(command: Callable[[], bool]) -> NoReturn:
    """`command` returns whether it converged."""
    code = BAD_INPUT
    # Imports and evidence make many objects and no garbage. Looking for some takes a tenth of a
    # short run, most of it at exit.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = _say_warning
            code = 0 if command() else NOT_CONVERGED
    except KeyboardInterrupt:
        code = INTERRUPTED
    finally:
        gc.set_threshold(*thresholds)
        _leave_abandoned_work(code)
    sys.exit(code)


def delivered(solve: Callable[[], T], deliver: Callable[[T], bool]) -> bool:
    """Hand over the result, even the one that Ctrl-C leaves. Returns whether it converged."""
    from feint.mln import Interrupted

    try:
        return deliver(solve())
    except Interrupted as stop:
        if stop.result is None:
            say(["interrupted before there was a result"])
        else:
            say(["interrupted; this is the best result so far"])
            deliver(stop.result)
        raise


def shows_progress() -> bool:
    return sys.stderr.isatty()


def say(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"feint: {note}", file=sys.stderr)


def _say_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say([str(message)])


def _leave_abandoned_work(code: int) -> None:
    """Python would wait at exit for a solver that has not yet noticed that it was stopped."""
    from feint.mln.deadlines import has_abandoned_work

    def leave() -> None:
        if has_abandoned_work():
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)

    if has_abandoned_work():
        atexit.register(leave)
