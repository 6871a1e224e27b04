"""Finding a category's levels in SQL, where the server would find them."""

import re
from collections.abc import Callable, Iterable, Sequence

from linserve.exports.spellings import PADDING, alternating, cases_of, spellings
from linserve.exports.sql.values import Sql, chain, look_up, sql
from linserve.readers.cells import cells_from_values
from linserve.readers.spelling import Vocabulary, grouped, plain_level, tidy
from linserve.schema.na_values import na_rows
from linserve_core.data.columns import BLANK_LEVEL
from linserve_core.features.categorical import CategoryEncoding

_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
# By their codes, which no editor changes. Few databases can hold a NUL.
_PADDING = chain("||", [sql("CHR(_0)", ord(own)) for own in PADDING if own != "\0"])


def trimmed(cell: Sql) -> Sql:
    """A cell of any type as text, without padding. NULL is ''."""
    return sql("unpadded", sql("COALESCE(_0, '')", sql("text", cell)), _PADDING)


def folded(text: Sql, known: Iterable[str]) -> Sql:
    """As `fold` gives it, if that is a known text's. LOWER may know no letter beyond ASCII."""
    letters = {case for own in known for letter in own for case in cases_of(letter)}
    # LOWER may also make a plain i of İ.
    for letter in sorted(letters | {"İ"}):
        if not letter.isascii() and fold(letter) != letter:
            text = sql("REPLACE(_0, _1, _2)", text, letter, fold(letter))
    return sql("LOWER(_0)", text)


def fold(text: str) -> str:
    return "".join(c.casefold() if len(c.casefold()) == 1 else c.lower() for c in text)


def term_of(cell: Sql, category: CategoryEncoding, na_values: Sequence[str]) -> Sql | int:
    """The index of each row's term. Spellings that the server is asked about fill the tables."""
    known, unknown = Vocabulary(category.indices), category.unknown_index

    def terms(*texts: str) -> set[int]:
        are_blank = na_rows(cells_from_values(texts), na_values) if na_values else [0] * len(texts)
        found = (
            known.find(BLANK_LEVEL if na else t) for t, na in zip(texts, are_blank, strict=True)
        )
        return {unknown if level is None else category.indices[level] for level in found}

    words = [tidy(own) for own in [*category.indices, *known.synonyms, *na_values]]
    words += [plain_level(own.replace(",", ".")) for own in words]
    texts = {own for word in words for own in spellings(word) if own != f"{word}.0"}
    texts |= {own for word in words if _DECIMAL.fullmatch(own := f"{word}.0")}
    text = trimmed(cell)
    lower = folded(text, texts)
    # From the loosest: a key in SQL, the same in Python, and the others that would have that key.
    keys: list[tuple[Sql, Callable[[str], str], Callable[[str], Iterable[str]]]] = [
        (
            sql("RTRIM(_0, '0')", text),
            lambda own: own.rstrip("0"),
            lambda own: [f"{own}000"] if _DECIMAL.fullmatch(own) else (),
        ),
        (
            sql("REPLACE(_0, ' ', '')", lower),
            lambda own: fold(own).replace(" ", ""),
            lambda own: () if re.search(r"\d", own) else [*alternating(own), own.replace(" ", "")],
        ),
        (lower, fold, alternating),
        (text, str, lambda own: [own]),
    ]
    # What each spelling finds so far.
    found, term = dict.fromkeys(sorted(texts), unknown), unknown
    for key, key_of, others_of in keys:
        table = {}
        for own_key, group in grouped((key_of(own), own) for own in found).items():
            others = {other for own in group for other in others_of(own)}
            if others and len(wanted := terms(*group, *others)) == 1:
                (index,) = wanted
                if any(found[own] != index for own in group):
                    table[own_key] = index
                    found |= dict.fromkeys(group, index)
        term = look_up(key, table, term) if table else term
    return term
