"""Attacks by name, and the standard suite for each access level."""

from collections.abc import Callable, Sequence

from feint.attacks.base import Attack
from feint.attacks.baselines import BASELINES
from feint.attacks.copying import Copying
from feint.attacks.ga2c import GA2C
from feint.attacks.random import Random
from feint.attacks.search.labels import LabelSearch, Transfer
from feint.attacks.search.scores import Gradient, Polishing, Probing
from feint.attacks.shrink import Shrink
from feint.core.domains import FeatureDomain
from feint.core.errors import InputError
from feint.core.threat import Access, Threat, check_choice, grants

BY_NAME: dict[str, Callable[[], Attack]] = {
    **{
        attack.name: attack
        for attack in (Probing, Gradient, Transfer, LabelSearch, GA2C, Copying, Random)
    },
    **BASELINES,
}


def standard_suite(threat: Threat, domain: FeatureDomain) -> list[Attack]:
    """From cheap to costly. Queries follow gradients, so that hidden gradients flatter no model."""
    access, copying = threat.access, Copying()
    copying.queries = 40 if access == "labels" else 4
    copies = [copying] if domain.has_magnitudes else []
    if access == "labels":
        return [*copies, Transfer(), LabelSearch(), Shrink()]
    warm_ga2c = GA2C()
    warm_ga2c.queries, warm_ga2c.setup_queries = 18, 2000
    # Under a cap it would take most of the queries from the attacks that every target needs.
    polishing = [Polishing()] if domain.has_magnitudes and threat.queries is None else []
    by_scores = [*copies, Probing(), warm_ga2c, *polishing, Shrink()]
    return by_scores if access == "scores" else [Gradient(), *by_scores]


def named_suite(given: Sequence[str | Attack], access: Access) -> list[Attack]:
    suite = []
    for item in [given] if isinstance(given, str | Attack) else given:
        if not isinstance(item, Attack):
            check_choice("an attack", item, tuple(BY_NAME))
        attack = item if isinstance(item, Attack) else BY_NAME[item]()
        if not grants(access, attack.access):
            raise InputError(
                f"the attack {attack.name!r} needs access={attack.access!r}, "
                f"but the threat gives {access!r}"
            )
        suite.append(attack)
    if not suite:
        raise InputError("attacks is empty; leave it out to run the standard suite")
    return suite
