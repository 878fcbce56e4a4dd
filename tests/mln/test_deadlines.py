"""Time limits and Ctrl-C, in any phase."""

import math
import signal
import threading

import numpy as np
import pytest

from feint import FeintError, mln
from feint.mln import deadlines
from feint.mln.solvers import best

EDGES = np.random.default_rng(0).integers(250, size=(1000, 2))
CUT = "E(t, t)\nOn(t)\n1 [E(x, y) => (On(x) <=> !On(y))]"


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell's background jobs ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_work_that_cannot_be_stopped_is_abandoned():
    release = threading.Event()

    def stuck(offer):
        deadlines.report("sorting")
        if offer:
            deadlines.keep(lambda: offer)
        release.wait()

    try:
        with pytest.raises(FeintError, match="time ran out while sorting"):
            deadlines.supervised(lambda: stuck(None), 0, progress=False, grace=0)
        assert deadlines.supervised(lambda: stuck("best"), 0, progress=False, grace=0) == "best"
    finally:
        release.set()


def test_ctrl_c_ends_the_time_and_hands_over_the_result():
    def work():
        threading.Timer(0.05, press_ctrl_c).start()
        while not deadlines.expired(math.inf):
            pass
        return "best"

    with pytest.raises(mln.Interrupted) as stop:
        deadlines.supervised(work, math.inf, progress=False)
    assert stop.value.result == "best"


def test_ctrl_c_in_the_solver_writes_the_best_world(command, tmp_path, monkeypatch):
    def pressing(part, real=best.integer_program):
        threading.Timer(0.3, press_ctrl_c).start()
        return real(part)

    monkeypatch.setattr(best, "integer_program", pressing)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.mln").write_text(CUT)
    (tmp_path / "e.db").write_text("\n".join(f"E({a}, {b})" for a, b in EDGES))
    line = "mln infer -m -i p.mln -e e.db -q On -r out --time-limit 0"
    code, out, error = command(*line.split())
    assert code == 130 and "best result so far" in error, error
    on = np.isin(EDGES, [int(atom[3:-1]) for atom in (tmp_path / "out").read_text().split()])
    uncut = len(np.unique(EDGES[on[:, 0] == on[:, 1]], axis=0))
    assert out.startswith(f"feasible: penalty {uncut}.000")


def test_marginals_give_up_on_hard_rules_that_take_too_long():
    """Twelve pigeons do not fit in eleven holes, but presolving cannot tell."""
    text = "p = {1,...,12}\nh = {1,...,11}\nIn(p, h!)\nIn(x, h) ^ In(y, h) => x = y."
    with pytest.raises(FeintError, match="time ran out"):
        mln.marginals(mln.parse_program(text), time_limit=0)
