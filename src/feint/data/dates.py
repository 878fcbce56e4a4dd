"""Dates and times as numbers of days. A date counts from 1970-01-01 in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from feint.data.cells import Cells

_SECONDS_A_DAY = 86_400
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3])
}

_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s?(?P<half>[ap]m)?"
_ZONE = r"\s?(?P<zone>[a-z]{1,5})?\s?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = rf"(?:(?:t|,? +| at ){_CLOCK}{_ZONE})?"
_DATES = [
    re.compile(rf"{_WEEKDAY}{date}{_TIME}")
    for date in (
        # 2024/1/31
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        # 31/1/2024, 1/31/24 and 31.01.24, but not a version such as 1.2.10
        r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark)(?P<year>\d{4})",
        r"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark)(?P<year>\d\d)",
        r"(?P<first>\d\d)\.(?P<next>\d\d)\.(?P<year>\d\d)",
        # 31 Jan 2024, Jan 31, 2024 and 2024-Jan-31
        rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
        # Jan 2024 and 2024-01
        rf"{_MONTH}[- ](?P<year>\d{{4}})",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>0[1-9]|1[0-2])",
    )
]
# Wed Jan 31 18:30:00 +0000 2024
_DATES.append(re.compile(rf"{_WEEKDAY}{_MONTH} +{_DAY} {_CLOCK}{_ZONE} (?P<year>\d{{4}})"))
# Dates in other forms or languages are refused, so that they are not taken for words.
_OTHER_DATE = re.compile(
    r"(?=.{8,60}$)[^\[]*?(?<!\d)(?:"
    r"(?:19|20)\d\d\D\d\d?[^\d\s,;|]\d\d?(?!\d)"
    r"|\d\d?[-/.] ?\d\d?[-/.] ?(?:19|20)\d\d"
    r"|^\d\d?\.?[- ](?:de )?[^\W\d]{3,10}\.?[- ](?:de )?(?:19|20)\d\d"
    r"|(?:19|20)\d\d .*\d:\d\d)"
)
_ISO_START = re.compile(r"\d{4}-\d\d-\d\d|\d{8}[Tt]\d")
_DURATION = re.compile(rf"(?:(?P<days>-?\d+) days?,? \+?)?{_CLOCK}")
_ADVICE = "save dates as 2024-01-31, or pass --category"


def typed_days(column: "pd.Series[Any]") -> NDArray[np.float64]:
    """From a column of timestamps or of durations."""
    if column.dtype.kind == "m":
        spans = column.to_numpy("timedelta64[us]")
    else:
        spans = column.to_numpy("datetime64[us]") - np.datetime64(0, "us")
    return spans / np.timedelta64(1, "D")


def days(cells: Cells) -> NDArray[np.float64] | None:
    """Each distinct value, NaN if it is unknown, or `None` if the column holds other things."""
    if not any(map(_could_be_time, cells.examples)):
        return None
    values = np.array([_iso_days(text) for text in cells.texts], float)
    unread = np.flatnonzero(np.isnan(values)).tolist()
    dates = {i: parts for i in unread if (parts := _date_parts(cells.folded[i]))}
    is_date = ~np.isnan(values)
    is_date[unread] = [i in dates or bool(_OTHER_DATE.match(cells.folded[i])) for i in unread]
    if not cells.mostly(is_date):
        return _durations(cells)
    day_first = _day_comes_first(cells, dates)
    for place, parts in dates.items():
        with suppress(ValueError):  # It stays NaN, and is refused below.
            values[place] = _days_of(parts, day_first)
    cells.refuse(np.isnan(values) & ~cells.unknown, f", which cannot be read as a date; {_ADVICE}")
    return values


def _could_be_time(text: str) -> bool:
    forms = (_ISO_START, _OTHER_DATE, _DURATION)
    return any(form.match(text) for form in forms) or _date_parts(text) is not None


def _durations(cells: Cells) -> NDArray[np.float64] | None:
    """Times of day, and durations as Python writes them."""
    values = np.full(len(cells.texts), np.nan)
    for place, text in enumerate(cells.folded):
        if parts := _DURATION.fullmatch(text):
            values[place] = int(parts["days"] or 0) + _seconds(parts.groupdict()) / _SECONDS_A_DAY
    if not cells.mostly(~np.isnan(values)):
        return None
    cells.refuse(np.isnan(values) & ~cells.unknown, " among times; mend it, or pass --category")
    return values


def _iso_days(text: str) -> float:
    """The quick way, for what most programs write. NaN for any other text."""
    if not _ISO_START.match(text):
        return np.nan
    try:
        return _since_1970(datetime.fromisoformat(text))
    except ValueError:
        return np.nan


def _date_parts(text: str) -> dict[str, Any] | None:
    for form in _DATES:
        if parts := form.fullmatch(text):
            return parts.groupdict()
    return None


def _day_comes_first(cells: Cells, dates: dict[int, dict[str, Any]]) -> bool:
    """The order in dates such as 05/01/2024, which a number over 12 in the column must show."""
    for place, parts in dates.items():
        if len(parts["year"]) < 4:
            raise cells.error(place, f", whose year of two digits is ambiguous; {_ADVICE}")
    pairs = {
        i: (int(each["first"]), int(each["next"])) for i, each in dates.items() if "first" in each
    }
    day_first = any(first > 12 for first, _ in pairs.values())
    month_first = any(second > 12 for _, second in pairs.values())
    in_doubt = [place for place, (first, second) in pairs.items() if first != second]
    if in_doubt and day_first == month_first:
        raise cells.error(
            in_doubt[0], f", and the column does not show if day or month comes first; {_ADVICE}"
        )
    return day_first


def _days_of(parts: dict[str, Any], day_first: bool) -> float:
    if "first" not in parts:
        day, month = parts.get("day", "1"), parts["month"]
    elif day_first:
        day, month = parts["first"], parts["next"]
    else:
        day, month = parts["next"], parts["first"]
    month = int(month) if month.isdecimal() else _MONTHS[month]
    midnight = f"{parts['year']}-{month:02}-{int(day):02}T00:00{parts['offset'] or ''}"
    seconds = _seconds(parts) if parts["hour"] else 0
    if parts["zone"] not in (None, "z", "utc", "gmt") and not parts["offset"]:
        raise ValueError("names such as CST stand for several zones")
    if seconds > _SECONDS_A_DAY:
        raise ValueError("a day has no such hour")
    return _since_1970(datetime.fromisoformat(midnight)) + seconds / _SECONDS_A_DAY


def _seconds(clock: dict[str, Any]) -> float:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    second = float((clock["second"] or "0").replace(",", "."))
    return 3600 * hour + 60 * int(clock["minute"]) + second


def _since_1970(moment: datetime) -> float:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp() / _SECONDS_A_DAY
