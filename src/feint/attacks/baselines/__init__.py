"""Published attacks, under the same rules as all others. Most pair a row source with a wiring."""

from collections.abc import Callable
from functools import partial

from feint.attacks.baselines import afgsm, gnia, nipa, parts, tdgia
from feint.attacks.baselines.baseline import Baseline, mixed
from feint.attacks.ga2c import GA2C

_GA2C, _NIPA = GA2C.setup_queries, nipa.SETUP_QUERIES

BASELINES: dict[str, Callable[..., Baseline]] = {
    name: partial(Baseline, name, method, setup_queries)
    for name, method, setup_queries in [
        ("random-wiring", mixed(parts.random_rows, parts.links_anywhere), 0),
        ("node+rand", mixed(parts.ga2c_rows, parts.links_nearby), _GA2C),
        ("rand+edge", mixed(parts.random_rows, parts.ga2c_links), _GA2C),
        ("rand+nettack", mixed(parts.random_rows, parts.nettack_links), 0),
        ("node+nettack", mixed(parts.ga2c_rows, parts.nettack_links), _GA2C),
        ("nipa", mixed(nipa.gaussian_rows, nipa.learnt_links), _NIPA),
        ("node+nipa", mixed(parts.ga2c_rows, nipa.learnt_links), _GA2C + _NIPA),
        ("g-nia", gnia.generator, 0),
        ("afgsm", mixed(afgsm.rows, afgsm.links), 0),
        ("tdgia", tdgia.tdgia, 0),
        ("hao", tdgia.hao, 0),
    ]
}
