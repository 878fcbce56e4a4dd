"""Listing the near wirings that the cheap bound cannot rule out."""

from collections.abc import Iterator
from itertools import accumulate, combinations, permutations, product
from typing import NamedTuple

from feint.proofs.bounds import Tariff
from feint.proofs.scene import Scene

_Links = tuple[tuple[int, ...], int]


class Wiring(NamedTuple):
    """All of an edit that makes the lead other than linear, apart from the ReLUs.

    Attributes:
        near: For each fake, the near sites that it links.
        far: For each fake, how many other real nodes it links.
        between: The links among fakes, each from one to another.
    """

    rival: int
    near: tuple[tuple[int, ...], ...]
    far: tuple[int, ...]
    between: tuple[tuple[int, int], ...]


def suspects(scene: Scene, tariff: Tariff, rival: int, margin: float) -> Iterator[Wiring | None]:
    """It also yields `None` at every step, so that a caller can bound the work between finds."""
    ground = scene.ground
    fakes, edges = ground.rules.nodes, ground.rules.edges
    fakes_on = [fake < tariff.on_target for fake in range(fakes)]
    floors = [float((tariff.on if on else tariff.off)[rival]) for on in fakes_on]
    at_target, sites = tariff.at_target[rival].tolist(), range(1, scene.near)
    allowed, near_prices, far_prices = scene.allowed.tolist(), [], []
    for prices in tariff.at_sites[rival].tolist():
        near_prices.append(sorted((prices[site], site) for site in sites if allowed[site]))
        gains = sorted([*prices[scene.near :], *[0.0] * edges])[:edges]
        far_prices.append([0.0, *accumulate(gains)])
    far_nodes = len(ground.free) - int((~ground.rules.protected[scene.sites[: scene.near]]).sum())

    def wired(
        between: tuple[tuple[int, int], ...], fake: int, slack: float, twin: _Links | None
    ) -> Iterator[tuple[_Links, ...] | None]:
        """`slack` is how much worse than their floors the remaining fakes may do."""
        if fake == fakes:
            yield ()
            return
        used, on = sum(fake in pair for pair in between), fakes_on[fake]
        heard = used if ground.takes else sum(sink == fake for _, sink in between)
        twins = fakes_on[fake : fake + 2] == [on, on] and _symmetric(between, fake, ground.takes)
        for real in range(edges - used, on - 1, -1):
            kind = max(heard + ground.takes * (real - 1), 0)
            for far in range(min(real - on, far_nodes), -1, -1):
                left = slack + floors[fake] - on * at_target[kind] - far_prices[kind][far]
                for near, price in _subsets(near_prices[kind], real - on - far, left):
                    yield None
                    own = ((0,) * on + near, far)
                    if twin is None or own >= twin:
                        for rest in wired(between, fake + 1, left - price, own if twins else None):
                            yield None if rest is None else (own, *rest)

    pairs = list((combinations if ground.takes else permutations)(range(fakes), 2))
    for chosen in product((False, True), repeat=len(pairs)):
        between = tuple(pair for pair, there in zip(pairs, chosen, strict=True) if there)
        if all(sum(fake in pair for pair in between) <= edges for fake in range(fakes)):
            for each in wired(between, 0, margin - float(tariff.bound[rival]), None):
                if each is None:
                    yield None
                else:
                    near, far = zip(*each, strict=True)
                    yield Wiring(rival, near, far, between)


def _symmetric(between: tuple[tuple[int, int], ...], fake: int, both_ways: int) -> bool:
    """Whether this fake and the next can change places, so that one order stands for both."""
    swap, link = {fake: fake + 1, fake + 1: fake}, frozenset if both_ways else tuple
    return {link(swap.get(end, end) for end in pair) for pair in between} == set(map(link, between))


def _subsets(
    priced: list[tuple[float, int]], size: int, limit: float, start: int = 0
) -> Iterator[tuple[tuple[int, ...], float]]:
    """The sets of this many items whose total is within the limit. Items come cheapest first."""
    if not size:
        if limit >= 0:
            yield (), 0.0
        return
    for place in range(start, len(priced) - size + 1):
        if sum(price for price, _ in priced[place : place + size]) > limit:
            return
        price, item = priced[place]
        for rest, total in _subsets(priced, size - 1, limit - price, place + 1):
            yield (item, *rest), price + total
