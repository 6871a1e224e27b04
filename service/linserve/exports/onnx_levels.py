"""Finding a category's levels in an ONNX graph, whatever their padding and case.

A cell that is no level as it stands is tried against regular expressions. ONNX's other operators
for text won't do: in onnxruntime, StringSplit trims only U+0020, and StringNormalizer needs a
locale for any letter beyond ASCII, and refuses an empty batch.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from linserve.exports.onnx_graph import ML_DOMAIN, Graph, Node
from linserve.exports.spellings import PADDING, alternating, cases_of, spellings
from linserve.readers.spelling import Vocabulary, tidy
from linserve_core.data.columns import BLANK_LEVEL
from linserve_core.features.categorical import CategoryEncoding

# The first with RegexFullMatch.
LEVELS_OPSET = 20

_PADDING = f"[{re.escape(PADDING)}]*"
# RE2 has a fixed budget of memory. Past this it may be slow, and far past it the file won't load.
_MOST_PATTERN_BYTES = 10_000


@dataclass(frozen=True)
class Lookup:
    """For each row of a category, the term that it takes, and whether its cell is no level."""

    term: Node
    is_unmatched: Node


def look_up(
    graph: Graph, category: CategoryEncoding, cells: Node, na_values: Sequence[str] = ()
) -> Lookup:
    codes = _codes(graph, category, graph("Reshape", cells, [-1]), na_values)
    unmatched_term = category.unknown_index
    terms = [unmatched_term, *reversed(range(len(category.shares)))]
    return Lookup(graph("Gather", terms, codes), graph("Equal", codes, 0))


def _codes(graph: Graph, category: CategoryEncoding, cells: Node, na_values: Sequence[str]) -> Node:
    """0 for no level, and then the terms from the last, so that the many pooled set one bit."""
    codes = {level: len(category.shares) - term for level, term in category.indices.items()}
    if (blank := Vocabulary(codes).find(BLANK_LEVEL)) is not None:
        codes |= dict.fromkeys(na_values, codes[blank])
    codes = codes or {"": 0}  # The operator needs a key, even if every level is pooled.
    exact = graph(
        "LabelEncoder",
        cells,
        domain=ML_DOMAIN,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=0,
    )
    missed = graph("Reshape", graph("NonZero", graph("Equal", exact, 0)), [-1])
    distinct, _, indices = graph.several(3, "Unique", graph("Gather", cells, missed))
    respelt = graph("Gather", _respelt_codes(graph, codes, distinct), indices)
    return graph("ScatterElements", exact, missed, respelt)


def _respelt_codes(graph: Graph, codes: dict[str, int], cells: Node) -> Node:
    """A pattern says only yes or no, so each tells one bit of the code: 7 do for 100 levels."""
    known = Vocabulary(codes)
    patterns = [(own, codes[level]) for level in sorted(codes) for own in _patterns(level, known)]
    total = graph("Expand", 0, graph("Shape", cells))
    for bit in (1 << index for index in range(max(codes.values()).bit_length())):
        for either in _joined(own for own, code in patterns if code & bit):
            matches = graph("RegexFullMatch", cells, pattern=f"{_PADDING}(?:{either}){_PADDING}")
            total = graph("BitwiseOr", total, graph("Where", matches, bit, 0))
    return total


def _joined(patterns: Iterable[str]) -> Iterator[str]:
    """As alternatives, in as few patterns as hold them. One that none can hold is left out."""
    group: list[str] = []
    size = 0
    for pattern in patterns:
        if (own := len(pattern.encode()) + 1) > _MOST_PATTERN_BYTES:
            continue
        if size + own > _MOST_PATTERN_BYTES:
            yield "|".join(group)
            group, size = [], 0
        group.append(pattern)
        size += own
    if group:
        yield "|".join(group)


def _patterns(level: str, known: Vocabulary) -> list[str]:
    """Of the spellings that `known` reads as this level. Asking it keeps the two in step."""
    patterns = set()
    words = [word for word, own in known.synonyms.items() if own == level]
    for text in set().union(*map(spellings, [tidy(level), *words])):
        any_case = "".join(map(_either_case, text))
        if any_case in patterns:
            continue
        if all(known.find(tidy(mix)) == level for mix in alternating(text)):
            patterns.add(any_case)
        elif known.find(tidy(text)) == level:
            patterns.add(re.escape(text))
    return sorted(patterns)


@cache
def _either_case(character: str) -> str:
    cases = cases_of(character)
    return f"[{cases}]" if len(cases) > 1 else re.escape(character)
