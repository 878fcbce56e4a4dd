"""Games and decisions, against listing every pair of moves."""

import json
import math
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from enumeration import CONSTANTS, cases, false_groundings, free
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from test_solvers import SIZE, WORLDS, random_network

from feint import InputError, mln
from feint.mln.games import chance
from feint.mln.games.game import FOLLOWER, LEADER, Game
from feint.mln.games.solve import Effort, solve
from feint.mln.network import Infeasible
from feint.mln.solvers import ordering


def stackelberg(plays, slack, optimistic):
    """Each move's value, given the (leader, follower) utilities of all responses to it."""
    values = {}
    for move, pairs in plays.items():
        enough = max(own for _, own in pairs) - slack - 1e-9
        values[move] = (max if optimistic else min)(value for value, own in pairs if own >= enough)
    return values


@settings(max_examples=300)
@given(
    seed=st.integers(0, 10**6),
    slack=st.sampled_from([0, 0, 0.55]),
    optimistic=st.booleans(),
    hard=st.sampled_from([0, 0.08]),
)
def test_ground_games(seed, slack, optimistic, hard):
    (network, penalties), random = (
        random_network(seed, random_longest := 2 + seed % 3, hard),
        np.random.default_rng(seed),
    )
    network = replace(network, cost=network.cost.round(random_longest % 2))  # Coarse, to make ties.
    game = Game(
        network,
        random.integers(2, size=SIZE),
        random.integers(2, size=len(network.cost)),
        slack,
        optimistic,
    )
    plays = defaultdict(list)
    for world in WORLDS[np.isfinite(penalties)]:
        plays[world[game.owner == LEADER].tobytes()].append(
            [game.utility(agent, world) for agent in (LEADER, FOLLOWER)]
        )
    if not plays:
        with pytest.raises(Infeasible):
            solve(game, Effort())
        return
    values = stackelberg(plays, slack, optimistic)
    exact, relaxed = (
        solve(game, Effort()),
        solve(game, Effort(method="lagrangian", references=1 + seed % 3)),
    )
    assert (exact.value, exact.bound) == pytest.approx((max(values.values()),) * 2, abs=1e-5)
    assert relaxed.bound >= exact.value - 1e-6
    for play in (exact, relaxed):
        assert play.value == pytest.approx(values[play.world[game.owner == LEADER].tobytes()])


@settings(max_examples=60)
@given(case=cases("alchemy"), own=cases("alchemy"), other=cases("alchemy"), state=st.booleans())
def test_programs_with_agents_and_state(case, own, other, state):
    # A soft rule without state would do nothing, and is refused.
    case.rules = [(w, f) for w, f in case.rules if w is None or (state and "R(" in case.text(f))]
    agents = {"L": own.rules, "F": other.rules}
    agents = {
        name: [(weight or 2.0, formula) for weight, formula in rules[:3]]
        for name, rules in agents.items()
    }
    text = f"{case.program}\nagent L controls P\nagent F controls Q{'' if state else ', R'}\n"
    text += "\n".join(
        f"{name}: {w} {case.text(f, True)}" for name, rules in agents.items() for w, f in rules
    )
    program = mln.parse_program(mln.program_text(mln.parse_program(text)))
    outcome = mln.play(
        program, mln.parse_evidence(program, case.database), closed=["E"], opened=["R"]
    )

    states = defaultdict(list)
    for world, penalty in case.worlds():
        gains = [
            sum(w * (len(CONSTANTS) ** len(free(f)) - false_groundings(f, world)) for w, f in rules)
            for rules in agents.values()
        ]
        moves = [
            tuple(v for (name, _), v in sorted(world.items()) if name in names)
            for names in ("P", "Q" if state else "QR")
        ]
        if penalty < math.inf:
            states[tuple(moves)].append([math.exp(-penalty), *gains])
    plays = defaultdict(list)
    for (move, _), rows in states.items():
        plays[move].append(np.average(np.array(rows)[:, 1:], 0, np.array(rows)[:, 0]))
    assert outcome.status == ("optimal" if plays else "infeasible")
    if plays:
        assert outcome.utility["L"] == pytest.approx(
            max(stackelberg(plays, 0, True).values()), abs=1e-5
        )


WORDS = """
page = {A}
word = {1,...,30}
Add(page, word)
Spam(page)
agent Spammer controls Add
agent Filter controls Spam
Spammer: 1 !Spam(p)
Spammer: -0.1 Add(p, w)
Filter: 5.5 Spam(p)
|w| Add(p, w) <= 4
""" + "\n".join(f"Filter: {1 - word / 10} Add(p, {word}) ^ Spam(p)" for word in range(1, 31))


def test_a_budget_a_replay_and_the_command(command, tmp_path):
    (tmp_path / "game.mln").write_text(WORDS)
    code, out, _ = command("mln", "game", "-i", tmp_path / "game.mln", "--json")
    found = json.loads(out)
    assert (code, len(found.pop("true"))) == (0, 3)
    assert found == {"status": "optimal", "utility": {"Spammer": 0.7, "Filter": 0.0}, "bound": 0.7}
    replayed = mln.play(mln.parse_program(WORDS), move=["Add(A,30)"])
    assert (replayed.utility, replayed.true) == (
        {"Spammer": -0.1, "Filter": 3.5},
        ["Add(A,30)", "Spam(A)"],
    )
    assert mln.play(mln.parse_program(WORDS + "\n|w| Add(p, w) >= 5")).status == "infeasible"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("agent A controls P\nagent B controls Q, P", ":4: P has two owners: A and B"),
        ("agent A controls P\nB: 1 P(x)", ":4: unknown agent B"),
        ("agent A controls S", ":3: undeclared predicate S"),
        ("agent A controls P\nA: P(x).", ":4: .*hard rules belong to no agent"),
        ("1 P(x)", "agent Spammer controls"),
    ],
)
def test_a_bad_game(text, cause):
    with pytest.raises(InputError, match=cause):
        mln.play(mln.parse_program(f"P(t)\nQ(t)\n{text}"))


RING = "t = {1,...,4}\nCall(t)\nBuys(t)\n2 Call(x) ^ Buys(x)\n0.3 Buys(x) ^ Buys(y)\n"
RING += "-2:5 Buys(x)\n:-1 Call(x)"


def test_search_on_samples_is_labelled_and_lands_near(monkeypatch):
    exact = mln.decide(mln.parse_program(RING), None, ["Call"])
    monkeypatch.setattr(chance, "MOST_LISTED_ATOMS", 0)
    monkeypatch.setattr(ordering, "_by_fewest_neighbours", lambda *_: None)
    rough = mln.decide(mln.parse_program(RING), None, ["Call"])
    assert (exact.status, rough.status, rough.searched, rough.true) == (
        "optimal",
        "feasible",
        True,
        exact.true,
    )
    assert abs(rough.utility["agent"] - exact.utility["agent"]) < 2 * rough.margin["agent"] < 1


def test_a_decision_leaves_out_what_the_evidence_settles():
    program = mln.parse_program("Do(t)\nGood(t)\n:3 Good(x) v Do(x)\n:-1 Do(x)")
    outcome = mln.decide(program, mln.parse_evidence(program, "Good(A)\n!Good(B)"), ["Do"])
    assert (outcome.status, outcome.utility, outcome.true) == ("optimal", {"agent": 2}, ["Do(B)"])


def test_alchemys_marketing(command, shared, tmp_path):
    folder = shared / "data/mln/alchemy_tutorial"
    files = (
        "-i",
        folder / "tutorial-mlns/rdt/marketing.mln",
        "-e",
        folder / "tutorial-data/epinion/trust.db",
    )
    command(
        "mln", "infer", *files, "-decision", "-q", "MarketTo", "-ow", "Buys", "-r", tmp_path / "r"
    )
    actions = [f"MarketTo({person}) {person in (2, 4, 5):d}" for person in range(1, 6)]
    assert (tmp_path / "r").read_text().splitlines() == ["Max. Utility: 13.3459", *actions]


def test_the_web_spam_example(command, tmp_path):
    code, out, _ = command("mln", "webspam", "--out", tmp_path)
    assert code == 0 and "now passes: " in out and (tmp_path / "evasion.png").stat().st_size
    code, again, _ = command(
        "mln", "game", "-i", tmp_path / "game.mln", "-e", tmp_path / "site.db", "--json"
    )
    assert f"The spammer gets {json.loads(again)['utility']['Spammer']:.2f}" in out


@settings(max_examples=15)
@given(
    seed=st.integers(0, 10**6), scales=st.sampled_from([(1e6, 1e6), (1e-9, 1e15), (1e18, 1e-12)])
)
def test_a_game_has_the_same_answer_at_any_scale(seed, scales):
    network, penalties = random_network(seed)
    assume(np.isfinite(penalties.min()))
    random = np.random.default_rng(seed)
    owner, role = random.integers(2, size=SIZE), random.integers(2, size=len(network.cost))
    plain, scaled = (
        solve(Game(replace(network, cost=network.cost.round(1) * factor), owner, role), Effort())
        for factor in (1, np.array(scales)[role])
    )
    assert scaled.proved and scaled.value / scales[LEADER] == pytest.approx(plain.value, abs=1e-9)


@pytest.mark.parametrize(("seed", "large"), [(220, 1e4), (0, 1e6), (1, 1e6), (2, 1e7)])
def test_a_game_with_large_and_small_utilities(seed, large):
    network, penalties = random_network(seed, 2 + seed % 3, 0.05)
    random, cost = np.random.default_rng(seed), network.cost
    cost = np.where(random.random(len(cost)) < 0.3, cost.round() * large, cost.round(2))
    owner, role = random.integers(2, size=SIZE), random.integers(2, size=len(cost))
    game = Game(replace(network, cost=cost), owner, role, optimistic=bool(seed % 2))
    plays = defaultdict(list)
    for world in WORLDS[np.isfinite(penalties)]:
        utilities = [game.utility(agent, world) for agent in (LEADER, FOLLOWER)]
        plays[world[owner == LEADER].tobytes()].append(utilities)
    best = max(stackelberg(plays, 1e-6, game.optimistic).values())
    play = solve(game, Effort())
    assert play.proved and play.value == pytest.approx(best, abs=1e-5)


FRAUD = """
Audited(clerk)
Skim(clerk)
Probe(clerk)
clerk = {C}
agent Insider controls Skim
agent Firm controls Probe
Insider: 2 Skim(c) ^ !Audited(c)
Insider: -3 Skim(c) ^ Audited(c)
Firm: -1 Probe(c)
"""


def test_a_predicate_without_rows_is_no_coin_flip():
    with pytest.warns(UserWarning, match="no rows for Audited"):
        assert mln.play(mln.parse_program(FRAUD)).utility["Insider"] == 2
    flipped = mln.play(mln.parse_program(FRAUD), opened=["Audited"])
    assert (flipped.utility["Insider"], flipped.state) == (0, ["Audited"])


@pytest.mark.parametrize(
    ("solver", "line", "cause"),
    [
        (mln.play, "-5 Skim(c)", ":12: this rule has no agent and no state"),
        (mln.play, ":5 Skim(c)", ":12: in a game, a utility follows its agent"),
        (mln.play, "insider: 5 Skim(c)", ":12: .*unknown agent insider"),
        (mln.play, "Insider: 1e15 Skim(c) ^ Probe(c)", "utility of 1e.15"),
        (mln.marginals, "", ":6: Insider is an agent"),
        (mln.most_probable, "", ":6: Insider is an agent"),
    ],
)
def test_slips(solver, line, cause):
    with pytest.raises(InputError, match=cause):
        solver(mln.parse_program(f"{FRAUD}\n{line}"), closed=["Audited"])


@pytest.mark.parametrize("dialect", ["alchemy", "pracmln", "prac"])
def test_a_price_for_each_account(dialect):
    text = """Price(account, float_)
        Buy(account)
        Ban(account)
        agent Buyer controls Buy
        agent Site controls Ban
        Buyer: 3 Buy(a) ^ !Ban(a)
        Buyer: -c: Price(a, c) ^ Buy(a)
        Site: 1 Buy(a) ^ Ban(a)
        Site: -2*c: Price(a, c) ^ Ban(a)"""
    text = re.sub(r"\b([ac])\b", r"?\1", text) if dialect == "prac" else text
    program = mln.parse_program(mln.program_text(mln.parse_program(text, dialect)), dialect)
    prices = "Price(A, 0.25)\nPrice(B, 1.25)\nPrice(C, 4)"
    outcome = mln.play(program, mln.parse_evidence(program, prices))
    assert (outcome.status, outcome.true, outcome.utility["Buyer"]) == ("optimal", ["Buy(B)"], 1.75)


def test_a_decision_with_utilities_from_the_evidence():
    text = "Worth(t, float_)\nCall(t)\nBuys(t)\n9 Call(x) <=> Buys(x)\n"
    text += ":w Worth(x, w) ^ Buys(x)\n:-1 Call(x)"
    program = mln.parse_program(mln.program_text(mln.parse_program(text)))
    outcome = mln.decide(
        program, mln.parse_evidence(program, "Worth(A, 3)\nWorth(B, 0.5)"), ["Call"]
    )
    buys = 1 / (1 + math.exp(-4.5))
    assert outcome.true == ["Call(A)"]
    assert outcome.utility["agent"] == pytest.approx(3 * buys + 0.5 * (1 - buys) - 1)
