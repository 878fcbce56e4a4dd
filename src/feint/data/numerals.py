"""Numbers as people write them: with a decimal comma, grouped digits or a currency sign."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from feint.core.threat import YES_NO
from feint.data.cells import Cells

LARGEST = 1e38  # Features are 32-bit floats.
_SIGNS = "[$\N{CENT SIGN}-\N{YEN SIGN}\u20a0-\u20bf]"
_CURRENCY = re.compile(rf"(?<!\d){_SIGNS}|{_SIGNS}$")
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUP_MARKS = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
_FORMS = {
    point: re.compile(
        rf"(?P<whole>[-+]?(?:[1-9]\d{{0,2}}(?:[{group}{_GROUP_MARKS}]\d{{3}})+|\d*))"
        rf"(?:[{point}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_NO_GROUPING = str.maketrans("", "", f".,{_GROUP_MARKS}")
_NUMERAL = re.compile(rf"[-+(.,\d][-+).,\de%{_GROUP_MARKS}]*")
_NUMBER_OR_LIST = re.compile(r"\d{3}(?:(?: \d{3})+|(?:,\d{3}){2,})")
# Numbers whose scale or sign is a matter of convention: 12% and (3.50).
_UNSETTLED = re.compile(rf"[-+]?\d[\d.,]*[{_SPACES}]?%|\(\d[\d,]*(?:\.\d+)?\)")
_EITHER_MARK = (
    ", whose mark may be for decimals or thousands; "
    "save numbers with one decimal mark and no grouping"
)


def numbers(cells: Cells) -> NDArray[np.float64] | None:
    """Each distinct value, NaN if it is unknown, or `None` if the column holds other things."""
    given = ~cells.unknown
    if all(text in YES_NO for text, there in zip(cells.folded, given, strict=True) if there):
        return np.array([YES_NO.get(text, np.nan) for text in cells.folded], float)
    if not any(_NUMERAL.fullmatch(_bare(text)) for text in cells.examples):
        return None
    values = np.array(pd.to_numeric(np.array(cells.texts, object), errors="coerce"), float)
    # One value that can only be a fraction, such as 0.5, shows what the column's points are.
    pointed = (text for text in cells.texts if "." in text)
    may_group = cells.sheet.decimal_commas and all(map(_FORMS[","].fullmatch, pointed))
    if may_group or (given & np.isnan(values)).any():
        found = _formatted_numbers(cells, values)
        if found is None:
            return None
        values = found
    cells.refuse(given & ~(np.abs(values) < LARGEST), " among numbers; mend it, or pass --category")
    return values


def _formatted_numbers(cells: Cells, plain: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Read the column with each decimal mark, and take the reading that its values allow."""
    texts = [_bare(text) for text in cells.texts]
    with_point = plain.copy()
    unread = np.flatnonzero(np.isnan(plain))
    with_point[unread] = [_read(texts[i], ".") for i in unread]
    with_comma = with_point.copy()
    marked = [i for i, text in enumerate(texts) if "." in text or "," in text]
    with_comma[marked] = [_read(texts[i], ",") for i in marked]

    fits_point, fits_comma = np.isfinite(with_point), np.isfinite(with_comma)
    numeric = fits_point | fits_comma
    numeric[unread] |= np.array([bool(_UNSETTLED.fullmatch(texts[i])) for i in unread], bool)
    if not cells.mostly(numeric):
        return None
    _refuse_other_meanings(cells, texts, unread[numeric[unread]])

    needs_point, needs_comma = fits_point & ~fits_comma, fits_comma & ~fits_point
    if needs_point.any() and needs_comma.any():
        cells.refuse(min(needs_point, needs_comma, key=np.count_nonzero), _EITHER_MARK)
    if cells.sheet.decimal_commas:
        usual, needs_usual = with_comma, needs_comma
        unusual, needs_unusual = with_point, needs_point
    else:
        usual, needs_usual = with_point, needs_point
        unusual, needs_unusual = with_comma, needs_comma
    if needs_usual.any():
        return usual
    chosen, other = (unusual, usual) if needs_unusual.any() else (usual, unusual)
    # A mark groups digits only where both the file and the column speak for that.
    cells.refuse(np.abs(chosen) > np.abs(other), _EITHER_MARK)
    return chosen


def _refuse_other_meanings(cells: Cells, texts: list[str], formatted: NDArray[np.intp]) -> None:
    """`formatted` are the places of the numbers that are not plain."""
    currencies: dict[str, int] = {}
    for place in formatted.tolist():
        if _UNSETTLED.fullmatch(texts[place]):
            raise cells.error(place, "; save it as a plain number, or pass --category")
        if sign := _CURRENCY.search(cells.texts[place]):
            currencies.setdefault(sign[0], place)
    if len(currencies) > 1:
        raise cells.error(max(currencies.values()), " among amounts in another currency")
    if len(formatted) and all(_NUMBER_OR_LIST.fullmatch(texts[i]) for i in formatted):
        raise cells.error(
            int(formatted[0]),
            ", which may be one number or several; save it with no grouping, or pass --words",
        )


def _bare(text: str) -> str:
    """Without a currency sign, and with an ordinary minus."""
    if text.isascii() and "$" not in text:
        return text
    return _CURRENCY.sub("", text, count=1).strip().replace("\N{MINUS SIGN}", "-")


def _read(text: str, point: str) -> float:
    """The number, with this as the decimal mark, or else NaN."""
    parts = _FORMS[point].fullmatch(text)
    if parts is None:
        return np.nan
    whole, fraction, exponent = parts.groups("")
    if not fraction and not whole.lstrip("+-"):
        return np.nan
    return float(f"{whole.translate(_NO_GROUPING)}.{fraction}{exponent}")
