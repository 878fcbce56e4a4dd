"""What `report.json` holds, at the present version. A file is checked against this on loading."""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

FORMAT, VERSION = "feint-report", 2
OUT_OF_TIME = "time ran out"
HELD_OUT, ALL_NODES = "held-out nodes", "all nodes"
UNLABELLED = -1

Id = int | str
Count = Annotated[int, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1.000001)]


class Quality(TypedDict):
    auc: Share | None
    average_precision: Share | None
    recall: Share | None
    false_positive_rate: Share | None


class Fake(TypedDict):
    """`row` has its non-zero columns, with `None` for one that it leaves empty."""

    row: dict[str, float | None]
    links: list[Id]
    link_nodes: list[Count]
    neighbours: list[Id]
    fake_links: list[Count]


# `class` is the clean answer. `true_class` is `None` where version 1 did not record it.
Target = TypedDict(
    "Target",
    {
        "target": Id,
        "node": Count,
        "degree": Count,
        "class": Count,
        "label": str,
        "true_class": Annotated[int, Meta(ge=UNLABELLED)] | None,
        "score": float | None,
        "verdict": Literal["missed", "evaded", "proved", "survived", "unknown"],
        "reason": str | None,
        "queries": Count,
        "attack": str | None,
        "found_after": Count | None,
        "attacked_class": int | None,
        "attacked_label": str | None,
        "attacked_score": float | None,
        "fakes": list[Fake],
        "edges": Count,
        "rows": NotRequired[str],
    },
)


class GraphFacts(TypedDict):
    nodes: Count
    edges: Count
    has_ids: bool
    ids_digest: str | None
    dtype: Literal["float16", "bfloat16", "float32", "float64"]


class Protected(TypedDict):
    """`count` covers both those marked in `columns` and the listed `nodes`."""

    target: bool
    columns: list[str]
    nodes: list[Id] | None
    count: Count


class Budget(TypedDict):
    nodes: Count
    edges: Count
    direction: Literal["both", "out", "in"]
    rows: Literal["words", "weighted", "table"]
    fixed: dict[str, float | None]
    protected: Protected
    features: NotRequired[Count]
    min_features: NotRequired[Count]
    ranges: NotRequired[dict[str, tuple[float, float]]]
    whole: NotRequired[dict[str, bool]]
    sums: NotRequired[list[tuple[list[str], float | None]]]


class QueryLimits(TypedDict):
    queries: Count
    setup_queries: Count


class Aggregation(TypedDict):
    statistic: Literal["degree", "sum", "mean"]
    edges: Literal["in", "out", "both"]
    with_own: bool
    gaps: Literal["zero", "skip", "spread"]


class DerivedColumn(TypedDict):
    column: Count
    source: Count
    aggregation: Aggregation
    relative: float
    absolute: float
    without_neighbours: float | None


class Damage(TypedDict):
    column: str
    fakes: float
    real: float
    shift: float


class Replay(TypedDict):
    saved: Count
    gone: Count


class Content(TypedDict):
    """All but the totals, which are worked out from `targets`.

    Attributes:
        classes: The name of each true class.
        labelled: Whether true classes come from labels, and not from the clean answers.
        only_answer: The class, if the model gives the same one to all that it was not trained on.
        scores_moved: Whether any query changed a score, or `None` if none could show that.
    """

    seed: int
    goal: Literal["evade", "frame"]
    threshold: float | None
    false_positive_rate: Share | None
    rate_set_on: Literal["held-out nodes", "all nodes"] | None
    graph: GraphFacts
    columns: list[str]
    derived: list[DerivedColumn]
    classes: list[str]
    labelled: bool
    only_answer: Count | None
    quality: Quality | None
    test_quality: Quality | None
    budget: Budget
    access: Literal["labels", "scores", "white-box"]
    query_limits: QueryLimits | None
    standard_suite: bool
    threat: list[str]
    column_rules: dict[str, str]
    checks: list[str]
    path: str
    attacks: list[str]
    proof_tried: bool
    scores_moved: bool | None
    replay: Replay | None
    damage: list[Damage]
    setup_queries: Count
    seconds: float
    targets: Annotated[list[Target], Meta(min_length=1)]
