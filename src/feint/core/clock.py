"""The time limit. It is ambient, so that any long loop can heed it without being handed it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Not an `Exception`, so that an attack cannot catch it by accident."""


@dataclass(frozen=True)
class TimeLimit:
    start: float
    seconds: float = math.inf

    @property
    def deadline(self) -> float:
        """When attacks and proofs stop."""
        return self.start + self.seconds

    @property
    def last_moment(self) -> float:
        """When confirming stops too: half way through the fifth, or two seconds, of leeway."""
        return self.deadline + max(self.seconds / 10, 1)


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """`deadline` is on the clock of `time.time`, which other processes share."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    return _deadline.get() - time.time()


def check_time() -> None:
    if seconds_left() < 0:
        raise OutOfTime
