"""Figures and labels as the report writes them."""

import math
import re
import unicodedata
from itertools import accumulate
from typing import Any

from markupsafe import Markup, escape

from linserve_core.data.labels import label_text
from linserve_core.records import Interval, Label

UNDEFINED = "–"

_OF_THRESHOLD = {"cost_fp", "cost_fn", "min_precision", "min_recall"}


def figure(value: float | None) -> str:
    """To three places, as for AUC."""
    return UNDEFINED if value is None else f"{value:.3f}"


def percent(share: float | None) -> str:
    """Never 100% or 0% for what is only nearly so."""
    if share is None or math.isnan(share):
        return UNDEFINED
    if 0.9995 <= share < 1:
        return ">99.9%"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def number(value: float | None) -> str:
    """Of any size, to about four digits."""
    if value is None:
        return UNDEFINED
    return (f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}").replace("-", "−")


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else figure(value)


def span(interval: Interval | None) -> str:
    return UNDEFINED if interval is None else " to ".join(map(number, interval))


def with_code(sentence: str) -> Markup:
    """With `options` set as code."""
    return Markup(re.sub(r"`(\w+)`", r"<code>\1</code>", str(escape(sentence))))


def setting(value: Any) -> str:
    """An option's value. The keys of a threshold's rule are names from the API, and so are code."""
    if isinstance(value, list):
        return Markup("({})").format(Markup(", ").join(map(setting, value)))
    if isinstance(value, dict):
        part = Markup("<code>{}</code> {}" if value.keys() <= _OF_THRESHOLD else "{}: {}")
        parts = (part.format(key, setting(own)) for key, own in value.items())
        return Markup("({})").format(Markup(", ").join(parts))
    return label_text(value)


def named(label: Label) -> str:
    return f"“{shortened(label, 60)}”"


def shortened(label: Label, columns: int = 36) -> str:
    """On one line, and cut in the middle: the end tells one level of a column from the next."""
    text = label_text(label)
    if _fitting(text, columns) < len(text):
        start, end = _fitting(text, columns // 2 - 1), _fitting(text[::-1], columns // 2)
        text = f"{text[:start]}…{text[-end:]}"
    return "".join(c if c.isprintable() else " " for c in text)


def _fitting(text: str, columns: int) -> int:
    """How many characters fit. A Chinese one takes two columns."""
    widths = (1 + (unicodedata.east_asian_width(c) in ("W", "F")) for c in text[:columns])
    return sum(end <= columns for end in accumulate(widths))
