"""Time limits, Ctrl-C and progress.

A job runs in a thread of its own while the caller's thread watches it. So a limit holds even inside
a call that cannot be stopped, such as a sort or a compilation. Loops ask `seconds_left`, which
drops to zero at Ctrl-C, and then end as they do at a deadline: with the best that they have.
"""

import atexit
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from feint.core.errors import FeintError, InputError
from feint.core.progress import progress_bars

T = TypeVar("T")

GRACE_SECONDS = 3.0
"""How long a job may take to finish after its deadline, before it is abandoned."""
_SECONDS_AFTER_CTRL_C = 1.2
_SECONDS_BEFORE_BAR = 0.5
_POLL_SECONDS = 0.05


class Interrupted(KeyboardInterrupt):
    """Ctrl-C. `result` is the best that was found by then, or `None`."""

    def __init__(self, result: Any = None) -> None:
        super().__init__()
        self.result = result


class OutOfTime(Exception):
    """The deadline came before there was anything to show."""


class _Abandoned(BaseException):
    """Ends a job that nobody waits for."""


@dataclass
class _Job:
    phase: str = "reading the evidence"
    remark: str = ""
    interrupted: bool = False
    abandoned: bool = False
    fallback: Callable[[], Any] | None = None
    cancellers: list[Callable[[], None]] = field(default_factory=list)


_current: ContextVar[_Job | None] = ContextVar("job", default=None)


class Background(Generic[T]):
    """A call in another thread."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._value: T
        self._error: BaseException | None = None
        self._done = threading.Event()
        threading.Thread(target=copy_context().run, args=(self._run, call), daemon=True).start()

    def wait(self, seconds: float | None = _POLL_SECONDS) -> bool:
        """Whether it has ended."""
        return self._done.wait(seconds)

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value

    def abandon(self) -> None:
        _abandoned[:] = [each for each in [*_abandoned, self] if not each.wait(0)]

    def _run(self, call: Callable[[], T]) -> None:
        try:
            self._value = call()
        except BaseException as error:
            self._error = error
        finally:
            self._done.set()


_abandoned: list[Background[Any]] = []


def has_abandoned_work() -> bool:
    return not all(each.wait(0) for each in _abandoned)


@atexit.register
def _await_abandoned_work() -> None:
    """Native code that outlives the interpreter can crash it."""
    for each in _abandoned:
        each.wait(None)


def deadline_after(time_limit: float | None) -> float:
    if time_limit is not None and not time_limit >= 0:
        raise InputError(f"the time limit must be a number of seconds, not {time_limit}")
    return math.inf if time_limit is None else time.monotonic() + time_limit


def seconds_left(deadline: float) -> float:
    """Zero once the deadline has passed, or Ctrl-C was pressed."""
    job = _live_job()
    return 0.0 if job and job.interrupted else max(deadline - time.monotonic(), 0.0)


def expired(deadline: float) -> bool:
    return seconds_left(deadline) == 0


def part_way(deadline: float, share: float) -> float:
    """The deadline for a step that may use this share of the time that is left."""
    return time.monotonic() + (share * seconds_left(deadline) if share else 0.0)


def report(phase: str, remark: str = "") -> None:
    """Say what the job is doing, for the progress bar and for the error if time runs out."""
    if job := _live_job():
        job.phase = phase
        job.remark = remark


def keep(make_result: Callable[[], Any]) -> None:
    """Offer the best result so far, in case the job has to be abandoned."""
    if job := _live_job():
        job.fallback = make_result


@contextmanager
def cancelled_by(cancel: Callable[[], None]) -> Iterator[None]:
    """Around a native call that another thread can stop."""
    job = _live_job() or _Job()
    job.cancellers.append(cancel)
    try:
        yield
    finally:
        job.cancellers.remove(cancel)


def supervised(
    work: Callable[[], T], deadline: float, progress: bool, grace: float = GRACE_SECONDS
) -> T:
    """The result of `work`, or what it offered to `keep` if it overruns. Raises `Interrupted`."""
    job = _Job()

    def run() -> T:
        _current.set(job)
        return work()

    worker = Background(run)
    try:
        _watch(worker, job, deadline, grace, progress)
    except KeyboardInterrupt:
        job.interrupted = True
        with suppress(KeyboardInterrupt):
            worker.wait(_SECONDS_AFTER_CTRL_C)
        result = None
        with suppress(FeintError):
            result = _outcome(worker, job)
        raise Interrupted(result) from None
    return _outcome(worker, job)


def _live_job() -> _Job | None:
    job = _current.get()
    if job and job.abandoned:
        raise _Abandoned
    return job


def _watch(
    worker: Background[Any], job: _Job, deadline: float, grace: float, progress: bool
) -> None:
    start = time.monotonic()
    if worker.wait(_SECONDS_BEFORE_BAR):
        return
    total = None if deadline == math.inf else max(round(deadline - start), 1)
    with progress_bars(progress) as show:
        while not worker.wait() and time.monotonic() < deadline + grace:
            remark = f"{job.phase}: {job.remark}" if job.remark else job.phase
            show("seconds", round(time.monotonic() - start), total, remark)


def _outcome(worker: Background[T], job: _Job) -> T:
    if worker.wait(0):
        return worker.result()
    job.abandoned = True
    for cancel in list(job.cancellers):
        cancel()
    worker.abandon()
    if job.fallback is None:
        raise FeintError(f"time ran out while {job.phase}; allow more")
    return job.fallback()
