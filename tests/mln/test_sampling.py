"""Sampled marginals, against enumeration and closed forms."""

import math
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from enumeration import cases
from hypothesis import assume, given, settings
from scipy.special import comb, softmax
from structured import FAMILIES, clique
from test_solvers import WORLDS, random_network

from feint import InputError, mln
from feint.mln.network import Arguments, Counts, Network, matrix
from feint.mln.sampling.chains import CHAINS, Chains, Tempering
from feint.mln.sampling.diagnostics import estimates
from feint.mln.sampling.layout import Layout
from feint.mln.sampling.leaves import without_leaves
from feint.mln.solvers import ordering


def assert_calibrated(found, exact):
    frame = found.to_frame().set_index("atom").loc[list(exact)]
    misses = (frame.probability - list(exact.values())).abs()
    assert found.converged and misses.max() < 0.03
    assert (misses <= 5 * frame.error + 1e-9).all()


@pytest.mark.parametrize("tempering", Tempering)
@pytest.mark.parametrize("seed", range(8))
def test_the_moves_keep_the_distribution(seed, tempering):
    network, penalties = random_network(seed, longest=2 + seed % 3)
    # The atoms pose as a 3 by 3 relation, so that constants are swapped and groups are drawn.
    pairs = np.stack(np.divmod(np.arange(9), 3), 1)
    arguments = Arguments(9, np.arange(9), pairs, np.tile([3, 1], (9, 1)), np.zeros(3, int))
    leaves, core = without_leaves(replace(network, arguments=arguments))
    weights, random = softmax(-penalties), np.random.default_rng(seed)
    starts = random.choice(WORLDS, 400, p=weights)[:, leaves.core]
    means = Chains(Layout(core), leaves, starts, tempering, random).means(20, math.inf)
    errors = means.std(0) / len(means) ** 0.5
    assert (abs(means.mean(0) - weights @ WORLDS) <= 4.5 * errors + 1e-3).all()


@settings(max_examples=15)
@given(case=cases("alchemy"))
def test_random_programs_match_their_exact_marginals(case):
    program = mln.parse_program(case.program)
    arguments = program, mln.parse_evidence(program, case.database), "P,Q,R"
    try:
        exact = mln.marginals(*arguments, closed=["E"]).to_dict()
    except InputError:
        assume(False)
    with patch.object(ordering, "_by_fewest_neighbours", lambda *_: None):
        assert_calibrated(mln.marginals(*arguments, closed=["E"]), exact)


@pytest.mark.parametrize(
    ("family", "seed"),
    [("clique", 1), ("smokers", 0), ("topics", 3), ("partition", 1), ("matching", 11)],
)
def test_wide_networks_with_several_modes(family, seed):
    text, exact = FAMILIES[family](np.random.default_rng(seed))
    found = mln.marginals(mln.parse_program(text))
    assert not found.exact
    assert_calibrated(found, exact)


def test_walks_along_a_matching_keep_the_distribution():
    """Three workers, of whom the last may idle, and three jobs. Pairs of choices interact too."""
    random = np.random.default_rng(0)
    cells = np.arange(9).reshape(3, 3)
    lists = matrix(np.repeat(np.arange(6), 3), 2 * np.append(cells, cells.T) + 1, 6, 9)
    counts = Counts(lists, np.array([1.0, 1, 0, 1, 0, 0]), np.ones(6), np.zeros(6, int))
    terms = matrix(np.append(np.arange(10), 9), np.append(2 * np.arange(9) + 1, [1, 9]), 10, 9)
    network = Network(terms, random.normal(0, 1, 10), np.zeros(10, int), counts)
    weights = softmax([-network.penalty(world) for world in WORLDS])
    leaves, core = without_leaves(network)
    starts = random.choice(WORLDS, 400, p=weights)
    means = Chains(Layout(core), leaves, starts, Tempering.NONE, random).means(100, math.inf)
    assert means.mean(0) == pytest.approx(weights @ WORLDS, abs=0.01)


def test_tempering_crosses_between_modes_that_no_move_joins():
    """Only four atoms at a time attract, so there are no pairs for clusters to follow."""
    size, weight, field = 13, 0.15, 0.09
    text = f"t = {{1,...,{size}}}\nP(t)\nQ(t)\n{field} P(x)\n"
    text += f"{weight} [P(x) ^ P(y) ^ Q(y) ^ Q(x)]\n{weight} [!P(x) ^ !P(y) ^ !Q(y) ^ !Q(x)]"
    both, neither = np.indices((size + 1, size + 1))
    mixed = size - both - neither
    logs = weight * (both**2 + neither**2) + field * both + mixed * np.log1p(np.exp(field))
    ways = comb(size, both) * comb(size - both, neither)
    chances = ways * np.exp(logs) / (ways * np.exp(logs)).sum()
    exact = (chances * (both + mixed / (1 + np.exp(-field)))).sum() / size
    found = mln.marginals(mln.parse_program(text), query="P")
    assert 0.6 < exact < 0.9
    assert_calibrated(found, {f"P({i + 1})": exact for i in range(size)})


def test_a_run_that_is_cut_short_says_so_and_its_errors_hold_the_truth(command, tmp_path):
    text, exact = clique(np.random.default_rng(1))
    found = mln.marginals(mln.parse_program(text), steps=16)
    frame = found.to_frame()
    assert not found.converged and not frame.converged.any()
    assert ((frame.probability - frame.atom.map(exact)).abs() <= frame.error).all()

    (tmp_path / "p.mln").write_text(text)
    flags = "-i", tmp_path / "p.mln", "-q", "Votes", "-r", tmp_path / "out", "-maxSteps", 16
    code, out, _ = command("mln", "infer", *flags)
    assert code == 3 and out.startswith("did not converge: ")
    assert len((tmp_path / "out").read_text().splitlines()) == len(exact)


def test_a_seed_gives_one_result():
    program = mln.parse_program(clique(np.random.default_rng(1))[0])
    first, again, other = (mln.marginals(program, steps=64, seed=s).to_dict() for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("switching", [0.5, 0.05, 0.01])
def test_the_effective_sample_size_of_a_two_state_chain(switching):
    switches = np.random.default_rng(0).random((4096, CHAINS, 40)) < switching
    found = estimates((switches.cumsum(0) % 2).reshape(32, 128, CHAINS, -1).mean(1), 128)
    expected = 4096 * CHAINS * switching / (1 - switching)
    assert np.median(found.effective_samples) == pytest.approx(expected, rel=0.2)


def test_frozen_chains_have_a_large_r_hat():
    found = estimates(np.tile(np.arange(CHAINS)[:, None] % 2.0, (32, 1, 1)), 100)
    assert found.r_hat[0] > 10 and found.effective_samples[0] < 2 * CHAINS
