"""Finding a category's levels in an ONNX graph, whatever their padding and case.

A cell that is no level as it stands is tried against regular expressions. ONNX's other operators
for text won't do: in onnxruntime, StringSplit trims only U+0020, and StringNormalizer needs a
locale for any letter beyond ASCII, and refuses an empty batch.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

from linserve.exports.onnx_graph import ML_DOMAIN, Graph, Node
from linserve.readers.spelling import Vocabulary, tidy
from linserve_core.data.columns import BLANK_LEVEL
from linserve_core.features.categorical import CategoryEncoding

# The first with RegexFullMatch.
LEVELS_OPSET = 20

_PADDING = f"[{re.escape(''.join(c for c in map(chr, range(2**16)) if not tidy(c)))}]*"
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
    for text in set().union(*map(_spellings, [tidy(level), *words])):
        any_case = "".join(map(_either_case, text))
        if any_case in patterns:
            continue
        if all(known.find(tidy(mix)) == level for mix in _alternating(text)):
            patterns.add(any_case)
        elif known.find(tidy(text)) == level:
            patterns.add(re.escape(text))
    return sorted(patterns)


def _spellings(text: str) -> set[str]:
    """Those that the server may take even for a code, whose case it doesn't ignore."""
    words = text.title().split(" ")
    # The server judges case without the spaces, where a word that follows a letter has no capital.
    run_on = [
        word[0].lower() + word[1:] if before[-1].islower() or before[-1].isupper() else word
        for before, word in pairwise(words)
    ]
    titles = text.title(), " ".join([words[0], *run_on])
    capitals = text.upper(), text.replace("ß", "ẞ").upper()
    return {text, text.lower(), text.capitalize(), *capitals, *titles, f"{text}.0"}


def _alternating(text: str) -> Iterator[str]:
    """gOlD and GoLd. If the server takes both of these, it takes any mix."""
    cases = list(map(_cases, text))
    counts = list(accumulate(len(own) > 1 for own in cases))
    for start in (0, 1):
        yield "".join(own[-((start + n) % 2)] for own, n in zip(cases, counts, strict=True))


@cache
def _cases(character: str) -> str:
    """The capital first. Not the SS of ß, nor the I of ı, which is another letter's."""
    if unicodedata.category(character) not in ("Lu", "Ll"):
        return character
    cased = character.upper(), character, character.casefold(), character.lower()
    same = (c for c in cased if len(c) == 1 and c.casefold() == character.casefold())
    return "".join(dict.fromkeys(same))


@cache
def _either_case(character: str) -> str:
    cases = _cases(character)
    return f"[{cases}]" if len(cases) > 1 else re.escape(character)
