"""Numbers from a column of text, in the ways that people and spreadsheets write them."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rlx.datasets.logs.log import Array

WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": "nan"}
MINUS = r"[\x{2212}\x{2010}-\x{2013}\x{FE63}\x{FF0D}]"
SPACERS = r" '\x{A0}\x{2009}\x{202F}\x{2019}"  # between thousands, and never a decimal mark
THOUSANDS_OR_DECIMALS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


class NotANumber(Exception):
    def __init__(self, row: int, what: str) -> None:
        self.row, self.what = row, what


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def as_floats(column: Any) -> Array:
    values: Array = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values


def has_decimal_point(column: Any) -> bool:
    """Whether a cell has a point that cannot stand between thousands."""
    proof = r"\.(\d{1,2}|\d{4,})(\D|$)|(^|\D)0\.\d|(\d{4}|,\d{3})\.\d"
    return is_text(column) and bool(pc.any(pc.match_substring_regex(column, proof)).as_py())


def parsed(column: Any, decimal: str | None) -> Array:
    """Without a `decimal` mark it is the point, but 1,250 is refused, as it may be 1.25."""
    if decimal != ",":
        try:
            return as_floats(column)
        except pa.ArrowInvalid:
            pass  # gaps, spaces and words take more work
    text = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_trim_whitespace(column)), MINUS, "-")
    if decimal is None and (row := _first_match(text, THOUSANDS_OR_DECIMALS)) >= 0:
        raise NotANumber(
            row,
            f"is {column[row].as_py()!r}. If the comma separates thousands, add --decimal . and "
            "if it is a decimal comma, add --decimal ,",
        )
    text = _without_separators(text, decimal or ".")
    if decimal == ",":
        if (row := _first_match(text, r"\.")) >= 0:
            raise NotANumber(row, f"is {column[row].as_py()!r}, which --decimal , cannot read")
        text = pc.replace_substring(text, ",", ".")
    for word, number in WORDS.items():
        text = pc.if_else(pc.equal(text, word), number, text)
    try:
        return as_floats(text)
    except pa.ArrowInvalid:
        row = _first_invalid(text)
    cell = column[row].as_py()
    if re.fullmatch(r"[-+]?[\d\s.']*,\d+(e[-+]?\d+)?", text[row].as_py()):
        raise NotANumber(row, f"is {cell!r}. If that is a decimal comma, add --decimal ,")
    raise NotANumber(row, f"is {cell!r}, which is not a number")


def _without_separators(text: Any, decimal: str) -> Any:
    """Only where they stand between thousands, or as in India's 1,25,000."""
    mark = f"[{SPACERS}{',' if decimal == '.' else '.'}]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}([{decimal}]\d*)?$"
    is_grouped = pc.match_substring_regex(text, grouped)
    if not pc.any(is_grouped).as_py():
        return text
    return pc.if_else(is_grouped, pc.replace_substring_regex(text, mark, ""), text)


def _first_match(text: Any, pattern: str) -> int:
    return int(pc.index(pc.match_substring_regex(text, pattern), True).as_py())


def _first_invalid(text: Any) -> int:
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            as_floats(text[low:middle])
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
