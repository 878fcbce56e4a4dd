"""What an audit checked, in sentences. Each rests on a count of what ran."""

from feint.core.plural import counted
from feint.harness.docket import Docket
from feint.oracle.calibration import Setting
from feint.oracle.confirmation import Way

_CONFIRMED = {
    Way.FULL_GRAPH: "alone on the full graph",
    Way.SHARED_PASS: "on the full graph, beside other targets' fakes, with the same scores",
    Way.KNOWN_REACH: "on a copy of all that the model's layers can reach",
    Way.KNOWN_REACH_SHARED: (
        "within the reach of the model's layers, and on the full graph beside other targets' "
        "fakes, which moved the scores by under half of the margin"
    ),
}


def checks_made(setting: Setting, docket: Docket, setup_queries: int) -> list[str]:
    checks = []
    if queries := setup_queries + int((docket.spent + docket.unfinished).sum()):
        checks += [setting.paths[0].describe(), f"All {queries:,} were checked to be legal."]
    if queries and len(setting.paths) > 1:
        if setting.trials:
            where = " or a sample of it" if setting.smaller else ""
            trials = counted(setting.trials, "trial edit")
            checks.append(f"Answers matched those of the full graph{where} on {trials}.")
        if count := int(docket.spot_checks.sum()):
            checks.append(
                f"It repeated {count:,} of them on ordinary graphs, with the same answers."
            )
    evaded = docket.finder >= 0
    for way, how in _CONFIRMED.items():
        if count := int((evaded & (docket.confirmed_by == way)).sum()):
            checks.append(f"It confirmed {counted(count, 'evasion')} {how}.")
    if count := int((~evaded & (docket.confirmed_by != Way.UNCONFIRMED)).sum()):
        checks.append(f"It replayed the closest miss of {counted(count, 'other target')} too.")
    for name in sorted(setting.rules.graph.edge_values.keys() - set(setting.victim.keywords)):
        checks.append(f"The model takes no keyword {name}, so it was not given the graph's.")
    return checks
