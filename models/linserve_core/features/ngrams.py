"""A text as the words in it, its pairs of words, and the runs of letters in each word."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from linserve_core.records import Indices

# An n-gram's first character says which kind it is.
WORD, LETTERS = "w", "c"
LONGEST_TEXT = 10_000
WORDS_IN_PHRASE = 2.5
"""Texts with fewer, on average, are names or codes and not prose."""

_LETTERS_IN_NGRAM = range(2, 6)
_LONG_WORD, _LONGEST_WORD, _MOST_LETTERS_OF_WORD = 8, 24, 100
_DIGIT = re.compile(r"\d")
# What may be one person's own gives way to a word that says only what it was.
_ROADS = (
    "st|street|rd|road|ave|avenue|ln|lane|dr|drive|blvd|boulevard|way|ct|court|pl|place|terrace"
    "|close|square|parkway|highway|circle|crescent"
)
_NAME = r"(?!(?:on|in|the|to|of|a|my|for|and|times?|days?|stars?)\b)[a-z\dà-ÿ'.-]{1,20}"
_NUMBER = r"\d{1,5}[a-z]?\b"
# Without \S or \w, which in Chinese would run to the end of the message.
_PRIVATE = {
    " <email> ": re.compile(r"(?<![a-z\d._%+-])[a-z\d._%+à-ÿ-]{1,64}+@[a-z\d-]+(?:\.[a-z\d-]+)+"),
    " <link> ": re.compile(r"(?:https?://|www\.|\b[a-z\d-]{2,60}\.[a-z]{2,6}/)[!-~]+"),
    " <street> ": re.compile(
        rf"\b{_NUMBER},? (?:{_NAME} ){{1,3}}(?:{_ROADS})\b"
        rf"|\b{_NUMBER},? (?:rue|avenue|boulevard|chemin)(?: de| du| des| la){{0,2}} {_NAME}"
        rf"|\b(?:calle|avenida|rua|piazza) (?:{_NAME},? ){{1,3}}{_NUMBER}"
        rf"|\b{_NAME} ?(?:strasse|str\.|weg|gasse|platz|straat|laan) {_NUMBER}"
        r"|\b[a-z]{1,2}\d[a-z\d]? \d[a-z]{2}\b"
    ),
    " <digits> ": re.compile(r"\d(?:[ ()./,‐-―-]{0,2}\d){4,}"),
}
_MAY_BE_PRIVATE = re.compile(r"[@\d/]|www\.")
# Chinese and Japanese put no spaces between words, so each character is one, as a sign is.
_ALONE = r"!?$%\u00a3\u20ac\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
# By what a word is not, since \w would split one at each vowel sign of Hindi or Thai.
_BETWEEN = (
    r"\s\x00-\x26\x28-\x2f\x3a-\x40\x5b-\x60\x7b-\xbf\u060c\u061f\u0964\u2000-\u206f\u3000-\u303f"
)
_WORDS = re.compile(rf"[^{_BETWEEN}{_ALONE}]+|[{_ALONE}]|<(?:email|link|street|digits)>")


def words_of(text: str) -> list[str]:
    """In lower case. Only a text's start is read."""
    text = text[:LONGEST_TEXT]
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("’", "'")
    text = text.casefold()
    if _MAY_BE_PRIVATE.search(text):
        for name, pattern in _PRIVATE.items():
            text = pattern.sub(name, text)
    return _WORDS.findall(text)


def word_counts(texts: Sequence[str]) -> list[int]:
    """Without codes. A long run of letters in Thai and the like is several words with no spaces."""
    words = ([word for word in words_of(text) if not _DIGIT.search(word)] for text in texts)
    return [sum(1 if w.isascii() else 1 + len(w) // _LONG_WORD for w in own) for own in words]


def ngrams_of_word(word: str) -> list[str]:
    """The word itself, and its runs of letters, with a space at each end to mark it."""
    padded = f" {word[:_MOST_LETTERS_OF_WORD]} " if len(word) > 1 and word[0] != "<" else ""
    runs = [
        LETTERS + padded[i : i + n] for n in _LETTERS_IN_NGRAM for i in range(len(padded) - n + 1)
    ]
    return [WORD + word, *runs] if len(word) <= _LONGEST_WORD else runs


@dataclass(frozen=True)
class Occurrences:
    """Each time that an n-gram comes in some texts."""

    words: list[str]
    """Those of all the texts, in order."""
    texts: Indices
    """For each of `words`, its text's index."""
    positions: Indices
    """For each occurrence, its word's index. A pair of words has that of the first."""
    ngrams: Indices
    n_pairs: int
    """How many of the occurrences, at the end, are of pairs of words."""


def find_ngrams(texts: Sequence[str], index_of: Callable[[str], int | None]) -> Occurrences:
    """Those that have an index. Each distinct word, and pair of words, is looked up once."""
    by_text = list(map(words_of, texts))
    words, numbers = list(chain.from_iterable(by_text)), defaultdict[str, int](count().__next__)
    codes = np.fromiter(map(numbers.__getitem__, words), np.intp, len(words))
    owners = np.repeat(np.arange(len(texts)), list(map(len, by_text)))

    distinct = list(numbers)
    known = [[i for i in map(index_of, ngrams_of_word(word)) if i is not None] for word in distinct]
    sizes = np.array(list(map(len, known)), np.intp)
    positions = np.repeat(np.arange(len(words), dtype=np.int32), sizes[codes])
    shifts = sizes.cumsum()[codes] - sizes[codes].cumsum()
    flat = np.fromiter(chain.from_iterable(known), np.int32, int(sizes.sum()))
    ngrams = flat[np.arange(len(positions)) + shifts[positions]]

    firsts = np.flatnonzero(owners[:-1] == owners[1:])
    pairs, which = np.unique(codes[firsts] * len(distinct) + codes[firsts + 1], return_inverse=True)
    short, halves = (
        [word[:_LONGEST_WORD] for word in distinct],
        np.divmod(pairs, len(distinct) or 1),
    )
    named = [
        f"{WORD}{short[a]} {short[b]}"
        for a, b in zip(*(own.tolist() for own in halves), strict=True)
    ]
    of_pairs = np.array([-1 if i is None else i for i in map(index_of, named)], np.int32)[which]
    firsts, of_pairs = firsts[of_pairs >= 0], of_pairs[of_pairs >= 0]
    return Occurrences(
        words, owners, np.append(positions, firsts), np.append(ngrams, of_pairs), len(firsts)
    )
