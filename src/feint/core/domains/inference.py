"""Choosing a feature domain. An inferred one holds every non-empty real row."""

from dataclasses import replace

from torch import Tensor

from feint.core.domains.base import FeatureDomain
from feint.core.domains.sums import one_hot_runs
from feint.core.domains.table import Overrides, Table
from feint.core.domains.weighted import WeightedWords
from feint.core.domains.words import Words, weigh_the_same
from feint.core.features import dense, density
from feint.core.ragged import where
from feint.core.sparse import Sparse
from feint.core.threat import Threat

_FEWEST_WORDS, _GREATEST_DENSITY = 51, 0.2


def looks_like_words(x: Tensor) -> bool:
    """Wide, mostly zeros, and with no negative or missing value."""
    return (
        x.shape[1] >= _FEWEST_WORDS
        and 0 < density(x) < _GREATEST_DENSITY
        and bool(((x.values() if x.is_sparse else x) >= 0).all())
    )


def domain_of(
    x: Tensor, threat: Threat, fixed: dict[int, float], given: Overrides
) -> FeatureDomain:
    """The domain that the threat names, or else the one that the real rows `x` show."""
    if threat.rows in ("words", "weighted") or threat.counts_words:
        real = Sparse.of(x)
        equal = threat.rows == "words" or (threat.rows is None and weigh_the_same(real))
        kind = Words if equal else WeightedWords
        return kind(real, threat.features, threat.min_features, fixed)
    if threat.rows is None and not threat.has_table_rules and looks_like_words(x):
        real = Sparse.of(x)
        given = replace(given, groups=[*given.groups, *one_hot_runs(real)])
        if x.is_sparse or not _is_table(real, given):  # A sparse `x` is too large to be a table.
            return _bags(real, fixed)
    return Table(dense(x, "rows='table'"), fixed, given)


def _is_table(real: Sparse, given: Overrides) -> bool:
    """Whether it has a category beside other columns, or a column that is never zero."""
    rows_with_it = real.T.counts
    in_use = int(rows_with_it.count_nonzero())
    has_category = any(rows_with_it[list(each)].count_nonzero() < in_use for each in given.groups)
    always = rows_with_it == len(real)
    is_binary = bool((real.values == 1).all())
    return has_category or int(always.sum()) == in_use or (bool(always.any()) and not is_binary)


def _bags(real: Sparse, fixed: dict[int, float]) -> FeatureDomain:
    """A fake has no word that no real row has, and every word that they all have."""
    rows_with_it = real.T.counts
    always = where(rows_with_it == len(real)).tolist()
    if not weigh_the_same(real) or (always and (real.values != 1).any()):
        return WeightedWords(real, None, None, fixed)
    constant = dict.fromkeys(where(rows_with_it == 0).tolist(), 0.0) | dict.fromkeys(always, 1.0)
    return Words(real, None, None, constant | fixed)
