"""One call of HiGHS, with every status read, that ends on time."""

from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from feint.core.errors import FeintError
from feint.mln.arrays import Floats, Ints, Mask
from feint.mln.deadlines import Background, expired, seconds_left
from feint.mln.network import OPEN, Infeasible, Matrix

_Status = highspy.HighsModelStatus
# Every variable is bounded, so "unbounded or infeasible" is the latter.
_INFEASIBLE = (_Status.kInfeasible, _Status.kUnboundedOrInfeasible)
_WITH_BOUND = (_Status.kOptimal, _Status.kTimeLimit, _Status.kInterrupt)
# HiGHS looks at the clock only now and then. It gets this long to do so.
_PATIENCE_SECONDS = 0.5
_LARGEST_ENTRY = 2.0**7


@dataclass(frozen=True)
class Outcome:
    """The best values found, if any, and a bound on the objective."""

    values: Floats | None
    bound: float

    @property
    def world(self) -> Mask | None:
        return None if self.values is None else self.values > 0.5


@dataclass(frozen=True)
class LinearProgram:
    """Minimise `costs` @ x + `offset`, with 0 <= x <= 1 and `least` <= `table` @ x <= `most`.

    Attributes:
        whole: [columns] Which variables are 0 or 1.
    """

    costs: Floats
    offset: float
    table: Matrix
    least: Floats
    most: Floats
    whole: Mask


def minimise(
    program: LinearProgram,
    deadline: float,
    gap: float = 0.0,
    start: Mask | None = None,
    fixed: Ints | None = None,
    options: dict[str, Any] | None = None,
) -> Outcome:
    """`start` and `fixed` cover the first variables. Raises `Infeasible`."""
    solver = highspy.Highs()
    settings = {
        "output_flag": False,
        "time_limit": float(seconds_left(deadline)),
        "mip_rel_gap": float(gap),
        "mip_abs_gap": 1e-7,
    }
    for name, value in (settings | (options or {})).items():
        _checked(solver.setOptionValue(name, value), f"the option {name}")
    _checked(_pass_model(solver, program, fixed), "the integer program")
    if start is not None:
        columns = np.arange(len(start), dtype=np.int32)
        _checked(solver.setSolution(len(start), columns, start.astype(float)), "the start")

    monitor = _Monitor(solver)
    run = Background(solver.run)
    try:
        while not run.wait() and not expired(deadline):
            pass
    finally:
        monitor.stopping = True
        ended = run.wait(_PATIENCE_SECONDS)
        run.abandon()
    if not ended:
        return Outcome(monitor.values, monitor.bound)
    if run.result() == highspy.HighsStatus.kError:
        return Outcome(monitor.values, -np.inf)
    return _outcome(solver, bool(program.whole.any()))


class _Monitor:
    """Keeps what HiGHS has found so far, and tells it when to stop."""

    def __init__(self, solver: Any) -> None:
        self.values: Floats | None = None
        self.bound = -np.inf
        self.stopping = False
        solver.cbMipImprovingSolution.subscribe(self._improved)
        solver.cbMipInterrupt.subscribe(self._searching)
        solver.cbIpmInterrupt.subscribe(self._polled)

    def _improved(self, event: Any) -> None:
        self.values = np.array(event.data_out.mip_solution)

    def _searching(self, event: Any) -> None:
        self.bound = event.data_out.mip_dual_bound
        self._polled(event)

    def _polled(self, event: Any) -> None:
        if self.stopping:
            event.interrupt()


def _pass_model(solver: Any, program: LinearProgram, fixed: Ints | None) -> Any:
    table = program.table
    least = program.least
    most = program.most
    if table.nnz and np.abs(table.data).max() > _LARGEST_ENTRY:
        # Tolerances are absolute, so rounding in a row of large entries could cut a solution off.
        largest = abs(table).max(axis=1).toarray().ravel()
        factors = 2.0 ** -np.ceil(np.log2(np.maximum(largest / _LARGEST_ENTRY, 1)))
        table = sparse.csr_array(sparse.diags_array(factors) @ table)
        least = least * factors
        most = most * factors
    values = np.full(len(program.costs), OPEN)
    if fixed is not None:
        values[: len(fixed)] = fixed
    return solver.passModel(
        len(program.costs),
        table.shape[0],
        table.nnz,
        int(highspy.MatrixFormat.kRowwise),
        int(highspy.ObjSense.kMinimize),
        program.offset,
        program.costs,
        1.0 * (values == 1),
        1.0 * (values != 0),
        least,
        most,
        table.indptr.astype(np.int32),
        table.indices.astype(np.int32),
        table.data,
        program.whole.astype(np.int32),
    )


def _outcome(solver: Any, is_integer: bool) -> Outcome:
    status = solver.getModelStatus()
    if status in _INFEASIBLE:
        raise Infeasible
    info = solver.getInfo()
    is_feasible = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    values = np.array(solver.getSolution().col_value) if is_feasible else None
    if is_integer:
        return Outcome(values, info.mip_dual_bound if status in _WITH_BOUND else -np.inf)
    if status == _Status.kOptimal:
        return Outcome(values, info.objective_function_value)
    return Outcome(None, -np.inf)


def _checked(status: Any, what: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise FeintError(f"HiGHS refused {what}")
