"""The game between a spammer and a filter learnt on other sites."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from feint import mln
from feint.core.plural import counted
from feint.mln.games.solve import Method
from feint.mln.program import Instance
from feint.mln.syntax.rules import ARGUMENT
from feint.webspam.sites import Site

MOST_WORDS, MOST_LINKS, POPULAR_PAGES = 10, 2, 5

_DECLARATIONS = "HasWord(page, word)\nLinks(page, page)\nSpam(page)\n"
_FILTER = """
[HasWord(p, +w) ^ Spam(p)]
[Links(p, q) ^ (Spam(p) <=> Spam(q))]
[Spam(p)]
"""
_GAME = """
IsSpam(page)
MayLink(page, page)
ChangeWord(page, word)
AddLink(page, page)

agent Spammer controls ChangeWord, AddLink
agent Filter controls Spam

Spammer: 1 IsSpam(p) ^ !Spam(p)
Spammer: -{cost} IsSpam(p) ^ ChangeWord(p, w)
Spammer: -{cost} MayLink(p, q) ^ AddLink(p, q)
|w| !IsSpam(p) v ChangeWord(p, w) <= {words}
|q| !MayLink(p, q) v AddLink(p, q) <= {links}

// The filter's weights are its utilities, so its best response is its MAP labelling.
Filter: {prior} Spam(p)
Filter: {link} Links(p, q) ^ (Spam(p) <=> Spam(q))
Filter: {link} MayLink(p, q) ^ AddLink(p, q) ^ (Spam(p) <=> Spam(q))
"""
_WORD = """\
Filter: {weight} HasWord(p, {word}) ^ Spam(p)
Filter: {weight} IsSpam(p) ^ !HasWord(p, {word}) ^ ChangeWord(p, {word}) ^ Spam(p)
Filter: {opposite} IsSpam(p) ^ HasWord(p, {word}) ^ ChangeWord(p, {word}) ^ Spam(p)
"""


class Contest:
    """On each of its pages the spammer may add or drop a few words, and link to popular pages."""

    def __init__(self, site: Site, training: Sequence[Site]) -> None:
        self.site, blank = site, mln.parse_program(_DECLARATIONS + _FILTER)
        databases = [mln.parse_evidence(blank, "\n".join(each.facts("Spam"))) for each in training]
        learnt = mln.learn(blank, databases, predict=["Spam"], method="pseudo", prior_deviation=0.5)
        words, links, priors = (rule.instances for rule in learnt.rules)
        self._weights = {each.constants[0]: _rounded(each) for each in words}
        self._link, self._prior = _rounded(links[0]), _rounded(priors[0])

        spam, linked = set(site.spam), set(site.links)
        fame = Counter(page for _, page in site.links if page not in spam)
        popular = [page for page, _ in fame.most_common(POPULAR_PAGES)]
        self._offers = {
            page: [each for each in popular if (page, each) not in linked] for page in site.spam
        }
        offers = [
            f"MayLink({page},{other})" for page, others in self._offers.items() for other in others
        ]
        self.evidence = "\n".join([*site.facts("IsSpam"), *offers]) + "\n"
        self.undisturbed = self.solve(0, move=[])

    def program(self, cost: float) -> str:
        game = _GAME.format(
            cost=cost, words=MOST_WORDS, links=MOST_LINKS, prior=self._prior, link=self._link
        )
        words = (
            _WORD.format(word=word, weight=weight, opposite=-weight)
            for word, weight in self._weights.items()
        )
        return "".join([_DECLARATIONS, game, *words])

    def solve(self, cost: float, method: Method = "exact", **options: Any) -> mln.Outcome:
        """The Lagrangian method takes the true labels as its first reference."""
        program, truth = (
            mln.parse_program(self.program(cost)),
            [f"Spam({page})" for page in self.site.spam],
        )
        options = {"gap": 0.005, "closed": ["HasWord", "Links", "IsSpam", "MayLink"], **options}
        return mln.play(
            program,
            mln.parse_evidence(program, self.evidence),
            method=method,
            reference=truth,
            **options,
        )

    def greedy(self, cost: float) -> mln.Outcome:
        """Each page makes its strongest changes until it would pass, if no other label changed."""
        flagged, scores = self._flagged(self.undisturbed), defaultdict[str, float](float)
        for pair in self.site.links:
            for page, other in (pair, pair[::-1]):
                scores[page] += self._link if other in flagged else -self._link
        move = []
        for page in (page for page in self.site.spam if page in flagged):
            has = set(self.site.words[page])
            score = scores[page] + self._prior + sum(self._weights.get(word, 0) for word in has)
            words = [
                (-weight if word in has else weight, f"ChangeWord({page},{word})")
                for word, weight in self._weights.items()
            ]
            links = [
                (self._link if other in flagged else -self._link, f"AddLink({page},{other})")
                for other in self._offers[page]
            ]
            changes = sorted(sorted(words)[:MOST_WORDS] + sorted(links)[:MOST_LINKS])
            for count, (shift, _) in enumerate(changes, 1):
                if (score := score + shift) <= 0:
                    move += [atom for _, atom in changes[:count] if count * cost < 1]
                    break
        return self.solve(cost, move=move)

    def passing(self, outcome: mln.Outcome) -> list[str]:
        flagged = self._flagged(outcome)
        return [page for page in self.site.spam if page not in flagged]

    def story(self, outcome: mln.Outcome, cost: float) -> str:
        """What was changed, which pages now pass, and at what cost."""
        before, after, changes = (
            self.passing(self.undisturbed),
            self.passing(outcome),
            defaultdict(list),
        )
        for atom in outcome.moves["Spammer"]:
            kind, page, what = ARGUMENT.findall(atom)
            verb = (
                "links to"
                if kind == "AddLink"
                else "drops"
                if what in self.site.words[page]
                else "adds"
            )
            changes[page].append(f"{verb} {what}")
        count = len(outcome.moves["Spammer"])
        lines = [
            f"Of {counted(len(self.site.spam), 'spam page')}, {len(before)} passed the filter. "
            f"After {counted(count, 'change')} that cost {count * cost:g} in all, {len(after)} do.",
            f"The spammer gets {outcome.utility['Spammer']:.2f}, "
            f"and no move gives it more than {outcome.bound:.2f}.",
            "",
        ]
        for page in self.site.spam:
            if page in changes or (page in after) != (page in before):
                fate = (
                    "is caught"
                    if page not in after
                    else "still passes"
                    if page in before
                    else "now passes"
                )
                lines.append(
                    f"{page} {fate}: {', '.join(changes[page]) or 'its neighbours changed'}"
                )
        return "\n".join(lines)

    @staticmethod
    def _flagged(outcome: mln.Outcome) -> set[str]:
        return {ARGUMENT.findall(atom)[1] for atom in outcome.moves["Filter"]}


def _rounded(instance: Instance) -> float:
    assert not callable(instance.weight)
    return round(instance.weight, 4)
