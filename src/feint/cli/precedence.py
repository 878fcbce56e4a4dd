"""Which settings give way to stronger ones, such as a file's to the command line's.

An option replaces its own earlier value. It also removes whatever else would contradict it.
"""

from pathlib import Path
from typing import Any

Settings = dict[str, Any]

_WORD_RULES = ("features", "min_features")
_TABLE_RULES = ("range_", "whole", "sum_")
_COLUMN_RULES = ("fixed", *_TABLE_RULES)
_FEATURE_USES = ("words", "category", "column", "protected_column", *_COLUMN_RULES)
# An option, and the options that may no longer speak of the columns that it names.
# A threat's options never bring back an ignored column, which would change the model's input.
_CLAIMS = {
    "id": ("label", "split", *_FEATURE_USES),
    "label": ("split", *_FEATURE_USES),
    "split": ("label", *_FEATURE_USES),
    "weight": ("ignore", "words", "category"),
    "ignore": ("label", "split", "weight", *_FEATURE_USES),
    "words": ("ignore", "label", "split", "weight", "category"),
    "category": ("ignore", "label", "split", "weight", "words"),
    "column": ("ignore", "label", "split"),
    "fixed": ("range_", "whole"),
    "range_": ("fixed",),
}


def still_standing(weaker: Settings, stronger: Settings) -> Settings:
    """The weaker settings that the stronger ones neither replace nor contradict."""
    gone = {*stronger, *_contradicted(weaker, stronger)}
    standing = {}
    for name, value in weaker.items():
        if name in gone:
            continue
        if isinstance(value, list):
            standing[name] = [each for each in value if not _lost_column(name, each, stronger)]
        elif not _lost_column(name, value, stronger):
            standing[name] = value
    return standing


def _contradicted(weaker: Settings, stronger: Settings) -> set[str]:
    names = set()
    if "threshold" in stronger:
        names.add("false_positive_rate")
    if "false_positive_rate" in stronger:
        names.add("threshold")
    if "model" in stronger and not _takes_weights_of(stronger["model"], weaker.get("model")):
        names.add("weights")

    rows = stronger.get("rows")
    if rows == "table" or any(stronger.get(name) for name in _TABLE_RULES):
        names.update(_WORD_RULES)
        if weaker.get("rows") != "table":
            names.add("rows")
    elif rows is not None or any(name in stronger for name in _WORD_RULES):
        names.update(_TABLE_RULES)
        if weaker.get("rows") == "table":
            names.add("rows")

    most, fewest = (str((weaker | stronger).get(name)) for name in _WORD_RULES)
    crossed = most.isdecimal() and fewest.isdecimal() and int(fewest) > int(most)
    if crossed and any(name in stronger for name in _WORD_RULES):
        names.update(_WORD_RULES)
    return names


def _takes_weights_of(model: str, earlier: str | None) -> bool:
    """Weights belong to the model that was named with them, or else to any in a Python file."""
    file, _, member = model.rpartition(":")
    if earlier is None:
        return file.lower().endswith(".py")
    earlier_file, _, earlier_member = earlier.rpartition(":")
    return member == earlier_member and Path(file).resolve() == Path(earlier_file).resolve()


def _lost_column(name: str, entry: Any, stronger: Settings) -> bool:
    """Whether one entry of an option speaks of a column that is now used otherwise, or not used."""
    columns = _columns(name, entry)
    for option, value in stronger.items():
        if name in _CLAIMS.get(option, ()):
            claimed = _columns(option, value)
            if any(_overlaps(column, claimed) for column in columns):
                return True
    if name in ("protected_column", *_COLUMN_RULES) and stronger.get("column"):
        chosen = _columns("column", stronger["column"])
        return not all(_overlaps(column, chosen) for column in columns)
    return False


def _columns(name: str, value: Any) -> list[str]:
    """The columns that an option names, in lower case."""
    columns = list(map(str, value if isinstance(value, list | tuple) else [value]))
    if name in _COLUMN_RULES:
        columns = [each.rsplit("=", 1)[0] for each in columns]
    if name == "sum_":
        columns = [column for each in columns for column in each.split("+")]
    return [each.strip().casefold() for each in columns]


def _overlaps(column: str, others: list[str]) -> bool:
    """A column includes its features: `plan=free`, `bio:buy` and `embedding[0]`."""
    for other in others:
        whole, part = sorted((column, other), key=len)
        if part == whole or part.startswith((f"{whole}=", f"{whole}:", f"{whole}[")):
            return True
    return False
