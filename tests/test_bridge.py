"""A Markov logic classifier under audit, against listing every edit and every labelling."""

from itertools import combinations, product

import numpy as np
import pytest
from helpers import assert_evasions_replay, evaded, random_graph

import feint
from feint import Threat, mln
from feint.bridge import MlnClassifier

WORDS = ["A", "B", "C"]


def weights(seed):
    random = np.random.default_rng(seed)
    return random.normal(0, 1.5, 3).round(3), round(random.uniform(-0.6, 1.0), 3)


def classifier(seed, classes=False):
    (words, link), label = weights(seed), "Kind(p, K1)" if classes else "Kind(p)"
    rules = [f"{w} [HasWord(p, {word}) ^ {label}]" for w, word in zip(words, WORDS, strict=True)]
    rules += [
        f"{link} [Links(p, q) ^ ({label} <=> {label.replace('(p', '(q')})]",
        f"0.0123 {label}",
    ]
    head = "kind = {K0, K1}\nKind(page, kind!)" if classes else "Kind(page)"
    text = "\n".join([head, "HasWord(page, word)", "Links(page, page)", *rules])
    return MlnClassifier(mln.parse_program(text), WORDS, label="Kind")


def labelling(seed, x, edges):
    (words, link), every = weights(seed), np.array(list(product([0, 1], repeat=len(x))))
    agreeing = sum(every[:, a] == every[:, b] for a, b in edges)
    return every[(every @ (np.array(x) @ words + 0.0123) + link * agreeing).argmax()]


def graph(seed):
    data = random_graph(5, 5, width=3, seed=seed)
    data.x = (data.x > 0).float()
    return data


@pytest.mark.parametrize(("seed", "way"), [*product(range(4), ["both"]), (4, "out"), (5, "in")])
def test_white_box_verdicts_match_enumeration(seed, way):
    data, model, flippable = graph(seed), classifier(seed, classes=seed % 2), set()
    x, edges = data.x.tolist(), data.edge_index.T.tolist()
    clean = labelling(seed, x, edges)
    assert model(data.x, data.edge_index).argmax(1).tolist() == clean.tolist()
    for row, count in product(product([0, 1], repeat=3), (1, 2)):
        for ends in combinations([0, 1, 2, 3], count) if 1 <= sum(row) <= 2 else ():
            new = [(5, end) for end in ends] * (1 + (way == "both"))
            flippable |= set(np.flatnonzero(labelling(seed, [*x, row], edges + new)[:5] != clean))
    threat = Threat(
        edges=2, features=2, min_features=1, direction=way, protected=[4], access="white-box"
    )
    frame = feint.audit(model, data, threat=threat).to_frame()
    assert frame.verdict.tolist() == [
        "evaded" if node in flippable else "proved" for node in range(5)
    ]


@pytest.mark.parametrize("attacks", [None, ["ga2c"]])
def test_query_attacks_find_only_what_the_game_does(attacks):
    data, model = graph(2), classifier(2)
    fields = {"nodes": 2, "edges": 2, "features": 2, "queries": 12, "setup_queries": 40}
    report = feint.audit(model, data, threat=Threat(**fields), attacks=attacks)
    exact = feint.audit(model, data, threat=Threat(**fields, access="white-box"))
    assert report.path == "full graph" and set(evaded(report)) <= set(evaded(exact))
    assert_evasions_replay(report, model, data)
    assert_evasions_replay(exact, model, data)


def test_words_that_the_program_never_mentions():
    head = "HasWord(page, word)\nLinks(page, page)\nSpam(page)\n"
    program = mln.parse_program(
        head + "1 [HasWord(p, Pills) ^ Spam(p)]\n1 [HasWord(p, Win) ^ Spam(p)]"
    )
    for words, cause in [(["Pills", "win"], "spells that Win"), (["0", "1"], "none of")]:
        with pytest.raises(feint.InputError, match=cause):
            MlnClassifier(program, words)
    with pytest.warns(UserWarning, match="1 of the classifier's 3 words, such as Thesis"):
        MlnClassifier(program, ["Pills", "Win", "Thesis"])
    with pytest.raises(feint.InputError, match="reads HasWord or Links"):
        MlnClassifier(mln.parse_program(head + "1 Spam(p)"), ["Pills"])


def test_the_game_proves_nothing_about_a_threshold():
    threat = Threat(edges=1, rows="words", access="white-box", queries=2, setup_queries=0)
    report = feint.audit(classifier(0), graph(0), threat=threat, threshold=1e-6)
    assert not report.counts["proved"] and "not a threshold" in " ".join(report.checks)
