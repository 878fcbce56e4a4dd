"""Attacks by name, and the standard suite for each access level."""

from collections.abc import Callable, Sequence

from feint.attacks.base import Attack
from feint.attacks.ga2c import GA2C
from feint.attacks.random import Random
from feint.core.errors import InputError
from feint.core.threat import Access, check_choice, grants

BY_NAME: dict[str, Callable[[], Attack]] = {"random": Random, "ga2c": GA2C}


def standard_suite(access: Access) -> list[Attack]:
    return [Random()] if access == "labels" else [GA2C(), Random()]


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
