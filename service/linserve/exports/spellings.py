"""The spellings of a level that an export asks `Vocabulary` about, since it can't run one."""

import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise

from linserve.readers.spelling import tidy

PADDING = "".join(c for c in map(chr, range(2**16)) if not tidy(c))


def spellings(text: str) -> set[str]:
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


def alternating(text: str) -> Iterator[str]:
    """gOlD and GoLd. If the server takes both of these, it takes any mix."""
    cases = list(map(cases_of, text))
    counts = list(accumulate(len(own) > 1 for own in cases))
    for start in (0, 1):
        yield "".join(own[-((start + n) % 2)] for own, n in zip(cases, counts, strict=True))


@cache
def cases_of(character: str) -> str:
    """The capital first. Not the SS of ß, nor the I of ı, which is another letter's."""
    if unicodedata.category(character) not in ("Lu", "Ll"):
        return character
    cased = character.upper(), character, character.casefold(), character.lower()
    same = (c for c in cased if len(c) == 1 and c.casefold() == character.casefold())
    return "".join(dict.fromkeys(same))
