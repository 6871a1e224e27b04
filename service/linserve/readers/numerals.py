"""What one cell's text is worth as a number, under each of the two decimal marks."""

import math
import re
import unicodedata
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve_core.records import Floats, Indices, Mask

# In English, German, French and Spanish.
EXCEL_ERRORS = {
    "#n/a",
    "#div/0!",
    "#ref!",
    "#value!",
    "#name?",
    "#num!",
    "#null!",
    "#spill!",
    "#calc!",
}
EXCEL_ERRORS |= {"#nv", "#bezug!", "#wert!", "#zahl!", "#valeur!", "#nom?", "#nombre!"}
EXCEL_ERRORS |= {"#n/d", "#¡div/0!", "#¡ref!", "#¡valor!", "#¿nombre?", "#¡num!"}
# How R, pandas, SQL, SAS and the UCI files write a blank. "None" and "-" are not among them,
# because they often mean zero.
MISSING_WORDS = {"na", "n/a", "nan", "null", "<na>", "\\n", "?", "."} | EXCEL_ERRORS

UNITS = ["", "%", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "₫", "₱", "฿", "zł", "Kč", "kr"]
UNITS += ["R$", "A$", "C$", "NZ$", "HK$", "S$", "CHF"]
PERCENT = UNITS.index("%")
_ALIASES = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "CAD": "C$", "AUD": "A$", "PLN": "zł"}
_ALIASES |= dict.fromkeys(["CNY", "JPY", "元", "円"], "¥")
_ALIASES |= dict.fromkeys(["INR", "Rs", "Rs."], "₹")
_ALIASES |= dict.fromkeys(["kr.", "SEK", "NOK", "DKK"], "kr")
_UNIT_INDICES = {text: UNITS.index(_ALIASES.get(text, text)) for text in [*UNITS, *_ALIASES]}

_UNIT = "|".join(re.escape(unit) for unit in sorted(_UNIT_INDICES, key=len, reverse=True) if unit)
# Excel's Accounting format writes zero as a dash beside the currency.
_ACCOUNTING_ZERO = re.compile(rf"(?:{_UNIT}) *-|- *(?:{_UNIT})")
_NUMERAL = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<before>{_UNIT}) *(?P<inner_sign>[-+(])?)?"
    r"(?P<digits>[.,]?[0-9][0-9.,' ]{0,60}?)(?:[eE](?P<exponent>[-+]?[0-9]{1,3}))?"
    rf"(?P<minus>-)?(?: *(?P<after>{_UNIT}))?(?P<close>\))?"
)
# As programs write most numbers. Three decimals could be thousands.
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,20})(\.(?:[0-9]{1,2}|[0-9]{4,30}))?")
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "’": "'"})
_LONGEST_NUMERAL = 100


def _digits_pattern(decimal: str, group: str) -> re.Pattern[str]:
    # Groups of three, or the Indian 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(rf"({grouped}|\d*)(?:[{decimal}](\d*))?")


_WITH_POINT, _WITH_COMMA = _digits_pattern(".", ","), _digits_pattern(",", ".")


class Form(IntEnum):
    """What a cell's text looks like. The forms above MISSING count as filled."""

    BLANK = 0
    MISSING = 1
    """A word for a missing number, such as NA."""
    NUMBER = 2
    PADDED = 3
    """Digits with a leading zero, such as 00123."""
    WORD = 4


class Numeral(NamedTuple):
    """A cell as a number under each decimal mark, or NaN where it can't be read so.

    1,234 is 1234 with a decimal point, and 1.234 with a decimal comma.
    """

    form: Form
    with_point: float = math.nan
    with_comma: float = math.nan
    unit: int = 0


@dataclass(frozen=True)
class Numerals:
    """A `Numeral` for each of a column's values, as arrays. Row i has the value `codes[i]`."""

    forms: NDArray[np.uint8]
    with_point: Floats
    with_comma: Floats
    units: NDArray[np.uint8]
    codes: Indices
    is_by_row: bool = False
    """Whether each row is a value of its own."""

    @classmethod
    def of_rows(cls, with_point: Floats, with_comma: Floats) -> "Numerals":
        """Plain numbers, among which NaN is a blank."""
        forms = (with_point == with_point).view(np.uint8) * np.uint8(Form.NUMBER)
        codes = np.arange(len(forms), dtype=np.int32)
        return cls(forms, with_point, with_comma, np.zeros_like(forms), codes, is_by_row=True)

    @classmethod
    def of(cls, numerals: list[Numeral], codes: Indices) -> "Numerals":
        """From the numeral of each distinct value."""
        forms, with_point, with_comma, units = np.array(numerals, np.float64).reshape(-1, 4).T
        return cls(forms.astype(np.uint8), with_point, with_comma, units.astype(np.uint8), codes)

    @cached_property
    def is_number(self) -> Mask:
        # Against the members themselves, numpy would first widen every form to 64 bits.
        return (self.forms == Form.NUMBER.value) | (self.forms == Form.PADDED.value)

    def count_rows(self, values: Mask) -> int:
        """How many rows have one of these values."""
        return int(np.count_nonzero(values.take(self.codes))) if values.any() else 0

    def first_row(self, values: Mask) -> int:
        """The first row that has one of these values."""
        return int(np.argmax(values[self.codes]))


def read_numeral(text: str) -> Numeral:
    """Reads a number as people write one: with groups, a currency, a percent sign or brackets."""
    if plain := _PLAIN.fullmatch(text):
        return Numeral(Form.NUMBER, float(text), math.nan if plain[1] else float(text))
    text = text.strip()
    if not text:
        return Numeral(Form.BLANK)
    if len(text) > _LONGEST_NUMERAL:
        return Numeral(Form.WORD)
    if text.lower() in MISSING_WORDS:
        return Numeral(Form.MISSING)
    if not text.isascii():
        # Normalising would turn 10² into 102, so raised and circled digits are no numbers.
        if any(unicodedata.category(character) == "No" for character in text):
            return Numeral(Form.WORD)
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    # An apostrophe before a number is how a spreadsheet is told to keep it as text.
    text = text.removeprefix("'")
    if _ACCOUNTING_ZERO.fullmatch(text):
        text = text.replace("-", "0")
    parts = _NUMERAL.fullmatch(text)
    if not parts or (parts["before"] and parts["after"]):
        return Numeral(Form.WORD)
    signs = "".join(parts[name] or "" for name in ("open", "sign", "inner_sign", "minus", "close"))
    if signs not in ("", "+", "-", "()"):
        return Numeral(Form.WORD)

    unit = _UNIT_INDICES[parts["before"] or parts["after"] or ""]
    # Moving the exponent gives exactly the 0.123 that a spreadsheet holds; 12.3 / 100 doesn't.
    exponent = int(parts["exponent"] or 0) - 2 * (unit == PERCENT)
    sign = "-" if signs in ("-", "()") else ""
    with_point = _value(_WITH_POINT, sign, parts["digits"], exponent)
    with_comma = _value(_WITH_COMMA, sign, parts["digits"], exponent)
    if math.isnan(with_point) and math.isnan(with_comma):
        return Numeral(Form.WORD)
    padded = len(text) > 1 and text[0] == "0" and text.isdigit()
    return Numeral(Form.PADDED if padded else Form.NUMBER, with_point, with_comma, unit)


def _value(pattern: re.Pattern[str], sign: str, digits: str, exponent: int) -> float:
    parts = pattern.fullmatch(digits)
    if not parts:
        return math.nan
    whole = parts[1] if parts[1].isdigit() else re.sub(r"\D", "", parts[1])
    return float(f"{sign}0{whole}.{parts[2] or 0}e{exponent}")
