"""Random programs that are too wide for elimination, but whose structure gives exact marginals.

Each family returns a program's text and some atoms' probabilities. It shares no code with feint.
"""

from itertools import combinations, product

import numpy as np
from scipy.signal import convolve
from scipy.special import expit, logsumexp


def _domain(kind, letter, count):
    return f"{kind} = {{{', '.join(f'{letter}{i}' for i in range(count))}}}"


def _by_counts(fields, log_weight):
    """[items, values] probabilities, where `log_weight` takes the count of each value."""
    items, values = fields.shape

    def count_weights(rows):
        """The summed weight of each way to count all values but the last."""
        table = np.ones((1,) * (values - 1))
        for weights in np.exp(rows):
            step = np.zeros((2,) * (values - 1))
            step[(0,) * (values - 1)] = weights[-1]
            step[tuple(np.eye(values - 1, dtype=int))] = weights[:-1]
            table = convolve(table, step, method="direct")
        return table

    logs = np.empty((items, values))
    for item in range(items):
        table = count_weights(np.delete(fields, item, 0))
        counts = np.argwhere(table > 0)
        counts = np.column_stack([counts, items - 1 - counts.sum(1)])
        for value in range(values):
            weights = log_weight(counts + np.eye(values, dtype=int)[value])
            logs[item, value] = fields[item, value] + logsumexp(np.log(table[table > 0]) + weights)
    return np.exp(logs - logsumexp(logs, 1, keepdims=True))


def _balanced_fields(random, items, values):
    """Uneven, but with sums close enough that every mode has some weight."""
    fields = random.normal(0, random.uniform(0.1, 0.8), (items, values))
    return (fields - fields.mean(0) + random.normal(0, 1 / items, values)).round(3)


def clique(random):
    """Everybody likes to agree with everybody, from barely to overwhelmingly."""
    size = int(random.integers(28, 80))
    weight = round(np.exp(random.uniform(0, 3)) / size, 4)
    fields = _balanced_fields(random, size, 1)[:, 0]
    lines = [_domain("member", "M", size), "Votes(member)", f"{weight} [Votes(x) <=> Votes(y)]"]
    lines += [f"{field} Votes(M{i})" for i, field in enumerate(fields)]
    exact = _by_counts(np.column_stack([fields, 0 * fields]), lambda n: weight * (n**2).sum(1))
    return "\n".join(lines), {f"Votes(M{i})": exact[i, 0] for i in range(size)}


def smokers(random):
    """The same, but through friendships that are unknown."""
    size = int(random.integers(26, 40))
    weight, rarity = round(random.uniform(1, 4), 2), round(random.uniform(0.5, 2), 2)
    fields = _balanced_fields(random, size, 1)[:, 0]
    lines = [_domain("person", "P", size), "Friends(person, person)", "Smokes(person)"]
    lines += [f"{weight} [Friends(x, y) => (Smokes(x) <=> Smokes(y))]", f"-{rarity} Friends(x, y)"]
    lines += [f"{field} Smokes(P{i})" for i, field in enumerate(fields)]
    pull = np.log(expit(rarity + weight) / expit(rarity))
    exact = _by_counts(np.column_stack([fields, 0 * fields]), lambda n: pull * (n**2).sum(1))
    return "\n".join(lines), {f"Smokes(P{i})": exact[i, 0] for i in range(size)}


def topics(random):
    """Documents like to share a topic. Each has one, by a mark or by hard rules."""
    size, count = int(random.integers(26, 36)), int(random.integers(3, 5))
    weight = round(np.exp(random.uniform(0, 2.5)) / size, 4)
    fields = _balanced_fields(random, size, count)
    lines = [_domain("doc", "D", size), _domain("topic", "T", count)]
    if random.random() < 0.5:
        lines += ["About(doc, topic!)"]
    else:
        lines += [
            "About(doc, topic)",
            "EXIST t About(x, t).",
            "About(x, t) ^ About(x, u) => t = u.",
        ]
    lines += [f"{weight} About(x, t) => About(y, t)"]
    atoms = {f"About(D{i},T{t})": (i, t) for i, t in product(range(size), range(count))}
    lines += [f"{fields[place]} {atom}" for atom, place in atoms.items()]
    exact = _by_counts(fields, lambda n: weight * (n**2).sum(1))
    return "\n".join(lines), {atom: exact[place] for atom, place in atoms.items()}


def partition(random):
    """An equivalence relation, with a weight for each pair. Sums run over subsets."""
    size = int(random.integers(9, 14))
    weights = random.normal(random.uniform(-0.3, 0.6), random.uniform(0.3, 1.5), (size, size))
    weights = np.triu(weights.round(2), 1)
    pairs = list(combinations(range(size), 2))
    lines = [_domain("record", "R", size), "Same(record, record)", "Same(x, x)."]
    lines += ["Same(x, y) => Same(y, x).", "Same(x, y) ^ Same(y, z) => Same(x, z)."]
    lines += [f"{weights[i, j]} Same(R{i}, R{j})" for i, j in pairs]

    subsets = np.arange(2**size)
    members = subsets[:, None] >> np.arange(size) & 1
    as_class = np.exp(np.einsum("si,ij,sj->s", members, weights, members))
    totals = np.ones(2**size)
    for subset in subsets[1:]:
        first = subsets[(subsets & ~subset == 0) & (subsets & (subset & -subset) > 0)]
        totals[subset] = as_class[first] @ totals[subset ^ first]
    exact = members.T * (as_class * totals[::-1] / totals[-1]) @ members
    return "\n".join(lines), {f"Same(R{i},R{j})": exact[i, j] for i, j in pairs}


def matching(random):
    """Workers take one job each, and some pairs are barred. Sums run over subsets of jobs."""
    size = int(random.integers(9, 15))
    weights = random.normal(0, random.uniform(0.5, 2.5), (size, size)).round(2)
    barred = (random.random((size, size)) < random.choice([0, 0.4])) & ~np.eye(size, dtype=bool)
    is_perfect = random.random() < 0.7
    lines = [_domain("worker", "W", size), _domain("job", "J", size), "Does(worker, job)"]
    lines += [f"|j| Does(w, j) {'=' if is_perfect else '<='} 1"]
    lines += [random.choice(["|w| Does(w, j) <= 1", "Does(w, j) ^ Does(u, j) => w = u."])]
    atoms = {f"Does(W{i},J{j})": (i, j) for i, j in product(range(size), repeat=2)}
    lines += [f"!{a}." if barred[place] else f"{weights[place]} {a}" for a, place in atoms.items()]

    factors = np.exp(weights) * ~barred
    subsets = np.arange(2**size)
    exact = np.empty((size, size))
    for worker in range(size):
        taken = (subsets == 0) * 1.0
        for row in np.delete(factors, worker, 0):
            more = (row[j] * taken[subsets ^ 1 << j] * (subsets >> j & 1) for j in range(size))
            taken = sum(more) + taken * (not is_perfect)
        each = factors[worker] * [taken[subsets >> j & 1 == 0].sum() for j in range(size)]
        exact[worker] = each / (each.sum() + taken.sum() * (not is_perfect))
    return "\n".join(lines), {atom: exact[place] for atom, place in atoms.items()}


FAMILIES = {each.__name__: each for each in (clique, smokers, topics, partition, matching)}
