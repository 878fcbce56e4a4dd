"""Ground solvers on random networks, against enumeration."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from feint.mln.network import OPEN, Counts, Infeasible, Network, matrix, side_by_side
from feint.mln.solvers.best import best_world
from feint.mln.solvers.distribution import Distribution
from feint.mln.solvers.roof import roof_dual

SIZE = 9
WORLDS = np.array(list(product([False, True], repeat=SIZE)))


def random_network(seed, longest=4, hard=0.08):
    """The network, and each world's penalty worked out apart from it."""
    random = np.random.default_rng(seed)

    def literals(size):
        return 2 * random.choice(SIZE, size, replace=False) + random.integers(2, size=size)

    def true(lists):
        return [(WORLDS[:, each // 2] == each % 2).sum(1) for each in lists]

    def packed(lists):
        rows = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
        return matrix(rows, np.concatenate([rows[:0], *lists]), len(lists), SIZE)

    terms = [literals(random.integers(1, longest + 1)) for _ in range(random.integers(5, 25))]
    cost = np.where(random.random(len(terms)) < hard, np.inf, random.normal(0, 1.2, len(terms)))
    if seed % 2:
        clique = [np.array(pair) for pair in combinations(literals(4) | 1, 2)]
        terms, cost = terms + clique, np.append(cost.round(1), [0.7] * 6)
    groups = [literals(3) | (seed % 5 > 0) for _ in range(random.integers(3) * (longest > 2))]
    least = random.integers(2, size=len(groups)).astype(float)
    most = random.choice([1.0, 1.0, 2.0], len(groups))
    penalties = sum(
        np.where(n == len(t), c, 0) for n, t, c in zip(true(terms), terms, cost, strict=True)
    )
    for n, low, high in zip(true(groups), least, most, strict=True):
        penalties[(n < low) | (n > high)] = np.inf
    counts = Counts(packed(groups), least, most, np.zeros(len(groups), int))
    return Network(packed(terms), cost, np.zeros(len(cost), int), counts), penalties


@settings(max_examples=200)
@given(seed=st.integers(0, 10**6), longest=st.sampled_from([2, 4]))
def test_the_best_world_and_the_roof(seed, longest):
    network, penalties = random_network(seed, longest)
    if np.isinf(penalties.min()):
        with pytest.raises(Infeasible):
            best_world(network)
        return
    best = best_world(network)
    assert (best.penalty, best.bound) == pytest.approx((penalties.min(),) * 2, abs=1e-6)
    values, floor = roof_dual(network.merged())
    assert floor <= penalties.min() + 1e-7
    agreeing = ((values == WORLDS) | (values == OPEN)).all(1)
    assert penalties[agreeing].min() == pytest.approx(penalties.min())


@settings(max_examples=100)
@given(seed=st.integers(0, 10**6))
def test_elimination(seed):
    network, penalties = random_network(seed)
    if np.isinf(penalties.min()):
        with pytest.raises(Infeasible):
            Distribution(network).expect()
        return
    found, weights = Distribution(network).expect(), np.exp(-penalties)
    assert found.atoms == pytest.approx(weights @ WORLDS / weights.sum())
    assert found.log_total == pytest.approx(np.log(weights.sum()))


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    scale=st.sampled_from([1e-12, 1e-5, 1e7, 1e15, 1e20]),
    share=st.sampled_from([0.3, 1]),
)
def test_a_proof_holds_in_exact_arithmetic_at_any_scale(seed, scale, share):
    network, penalties = random_network(seed)
    assume(np.isfinite(penalties.min()))
    scaled = np.random.default_rng(seed).random(len(network.cost)) < (share if scale > 1 else 1)
    network = replace(network, cost=network.cost.round(1) * np.where(scaled, scale, 1))

    def exact(world):
        return sum(map(Fraction, network.cost[network.holding(world)].tolist()), Fraction(0))

    best = best_world(network)
    lowest = min(map(exact, WORLDS[np.isfinite(penalties)]))
    step = 0.1 * (scale if scaled.all() else 1)
    assert best.proved or not scaled.all()
    assert exact(best.world) - lowest <= (step / 100 if best.proved else best.gap)


def test_many_components_of_many_shapes_are_summed_together():
    pairs = [random_network(seed) for seed in range(40)] * 2
    pairs = [(network, np.exp(-costs)) for network, costs in pairs if np.isfinite(costs.min())]
    found = Distribution(side_by_side([network for network, _ in pairs])).expect()
    assert found.atoms == pytest.approx(np.concatenate([w @ WORLDS / w.sum() for _, w in pairs]))
    assert found.log_total == pytest.approx(sum(np.log(w.sum()) for _, w in pairs))
