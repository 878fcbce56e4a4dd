"""Sites with spam in them: made up, or from WebKB."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from feint.core.errors import InputError
from feint.mln.dialects import DIALECTS
from feint.mln.syntax.source import read_text

_SPAMMY = "Casino Jackpot Pills Loan Winner Cheap Bonus Crypto Replica Miracle Prize Cash"
_HONEST = "Lecture Library Recipe Museum Thesis Garden Concert Seminar Hiking Archive Choir Novel"
_COMMON = (
    "Home Today News Contact Search About Welcome Page Link Online Help New World Time People Best"
)


@dataclass(frozen=True)
class Site:
    """Names are constants of the alchemy dialect."""

    words: dict[str, list[str]]
    links: list[tuple[str, str]]
    spam: list[str]

    def facts(self, label: str) -> list[str]:
        return [
            *(f"HasWord({page},{word})" for page, words in self.words.items() for word in words),
            *(f"Links({page},{other})" for page, other in self.links),
            *(f"{label}({page})" for page in self.spam),
        ]


def generated_site(pages: int, seed: int = 0) -> Site:
    """A fifth of the pages are spam, and most links join pages of one kind."""
    random, groups = (
        np.random.default_rng(seed),
        [each.split() for each in (_SPAMMY, _HONEST, _COMMON)],
    )
    vocabulary, is_spam = [word for group in groups for word in group], random.random(pages) < 0.2
    chances = np.repeat([[0.08, 0.35, 0.3], [0.4, 0.08, 0.3]], [len(group) for group in groups], 1)
    has = random.random((pages, len(vocabulary))) < chances[is_spam.astype(int)]
    kinds = [np.flatnonzero(is_spam == kind) for kind in (False, True)]
    links = {
        (page, int(random.choice(kinds[int(is_spam[page] != (random.random() < 0.2))])))
        for page in range(pages)
        for _ in range(random.integers(1, 3))
    }
    return Site(
        words={
            f"Page{page}": [vocabulary[i] for i in np.flatnonzero(row)]
            for page, row in enumerate(has)
        },
        links=[(f"Page{a}", f"Page{b}") for a, b in sorted(links) if a != b],
        spam=[f"Page{page}" for page in kinds[1]],
    )


def read_webkb(content: Path, spam_class: str) -> Site:
    """A site in the LINQS layout: a `.content` file, and a `.cites` file of the same name."""
    named, words, classes = DIALECTS["alchemy"].from_value, {}, {}
    for number, line in enumerate(read_text(content).splitlines(), 1):
        if fields := line.split():
            if len(fields) < 3 or set(fields[1:-1]) - {"0", "1"}:
                raise InputError(
                    f"{content}:{number}: expected a page, zeros and ones, and a class"
                )
            words[named(fields[0])] = [f"W{i}" for i, bit in enumerate(fields[1:-1]) if bit == "1"]
            classes[named(fields[0])] = fields[-1]
    if spam_class not in classes.values():
        raise InputError(
            f"{content}: no page is of class {spam_class}; it has {sorted(set(classes.values()))}"
        )
    links = set()
    for number, line in enumerate(
        read_text(cites := content.with_suffix(".cites")).splitlines(), 1
    ):
        if pages := list(map(named, line.split())):
            if len(pages) != 2 or not words.keys() >= set(pages):
                raise InputError(f"{cites}:{number}: expected two pages of {content.name}")
            links.add((pages[1], pages[0]))  # The cited page comes first.
    spam = [page for page, kind in classes.items() if kind == spam_class]
    return Site(words, sorted((a, b) for a, b in links if a != b), spam)
