"""Other words for the same level: a system writes a blank, or a yes and a no, in its own way."""

from collections.abc import Collection

from linserve.readers.numerals import MISSING_WORDS
from linserve_core.data.columns import BLANK_LEVEL

_PAIRS = [("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("1", "0")]
TRUTH_VALUES = {word: word == pair[0] for pair in _PAIRS for word in pair}

_ANSWERS = {"no", "ok", "ng", "ko", "si", "sí", "ja"}
_REGIONS = {"emea", "apac", "apj", "latam", "amer", "anz", "mea", "eu", "eur", "sa"}
_REGIONS |= {"africa", "asia", "europe", "oceania"}


def synonyms(levels: Collection[str]) -> dict[str, str]:
    """The level that each word, in lower case, stands for where it is no level itself."""
    missing = [level for level in levels if is_missing_word(level, levels)]
    found = {}
    if BLANK_LEVEL in levels or len(missing) == 1:
        level = BLANK_LEVEL if BLANK_LEVEL in levels else missing[0]
        found = dict.fromkeys([BLANK_LEVEL, *MISSING_WORDS], level)
    return found | _truth_words([own for own in levels if own and own not in missing])


def is_missing_word(text: str, beside: Collection[str]) -> bool:
    """Whether it is a word such as NA, unless the others show that to be a place."""
    if text not in ("NA", "na"):
        return text.lower() in MISSING_WORDS and text != "Na"  # Which is sodium.
    others = {own.lower() for own in beside} - MISSING_WORDS - {BLANK_LEVEL}
    are_codes = len(others) > 1 and all(len(own) == 2 and own.isalpha() for own in others)
    return not (are_codes and not others <= _ANSWERS) and others.isdisjoint(_REGIONS)


def _truth_words(levels: list[str]) -> dict[str, str]:
    """Only a whole pair shows that F is false and not female. Among codes, 1 is no yes."""
    own = {level.lower(): level for level in levels if level.lower() in TRUTH_VALUES}
    is_binary = len(own) == len(levels)
    is_pair = any(own.keys() == set(pair) for pair in _PAIRS)
    is_lone_word = is_binary and len(own) == 1 and len(levels[0]) > 1
    if not (is_lone_word or (is_pair and (is_binary or ("1" not in own and len(levels) <= 4)))):
        return {}
    by_truth = {TRUTH_VALUES[word]: level for word, level in own.items()}
    return {
        word: by_truth[truth]
        for word, truth in TRUTH_VALUES.items()
        if truth in by_truth and (is_binary or word.isalpha())
    }
