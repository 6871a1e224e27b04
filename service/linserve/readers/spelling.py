"""Which spellings are the same name or level, and which only look alike."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import TypeVar

from linserve.readers.synonyms import synonyms

Key = TypeVar("Key")

_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))
_TYPOGRAPHY = str.maketrans("‘’“”–—−", "''\"\"---")
_SPACE_NOT_BETWEEN_DIGITS = re.compile(r"(?<!\d) | (?!\d)")
# Not 1,000, which may be a thousand.
_WHOLE_NUMBER = re.compile(r"(?!-?[1-9]\d{0,2},000$)(-?(?:0|[1-9]\d*))[.,]0+")
_FRACTION = re.compile(r"(-?\d+)[.,](\d*[1-9])0*")
_SEPARATORS = re.compile(r"[\s_-]+")

_SHORT_WORDS = frozenset({"yes", "no", "ok", "on", "off"})
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"}, {"s", "m", "l"}, {"h", "m", "l"})
# Unknown, other and the like, which come with any set of initials.
_SPARE_INITIALS = {"u", "x", "o", "d"}
_LONGEST_GENOTYPE = 24
_RAREST_MEANT_SHARE = 0.05


def tidy(text: str) -> str:
    """The text without differences that can't be seen, such as doubled or zero-width spaces."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def header_key(name: str) -> str:
    """What headers are matched by: the same for 'Total Charges' and 'total_charges'."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", tidy(name)).casefold())


def match_headers(wanted: Sequence[str], present: Collection[str]) -> dict[str, str]:
    """The header that each wanted name stands for: its own, or else the only one spelt like it."""
    matches = {name: name for name in wanted if name in present}
    unmatched = [name for name in wanted if name not in matches]
    if unmatched:
        free = grouped((header_key(name), name) for name in present if name not in matches)
        for key, names in grouped((header_key(name), name) for name in unmatched).items():
            if len(names) == 1 and len(free.get(key, ())) == 1:
                matches[names[0]] = free[key][0]
    return matches


def merge_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each spelling in a column, the commonest one that means the same, tidied."""
    spellings = grouped((_case_kept_key(text), text) for text in counts)
    sizes = {key: sum(counts[text] for text in texts) for key, texts in spellings.items()}
    by_letters = grouped((key.casefold(), key) for key in spellings)
    single = {key for key in by_letters if len(key) == 1 and key.isalpha()} - _SPARE_INITIALS
    are_initials = len(single) > 1 and any(single <= initials for initials in _INITIALS)
    # One group of case-sensitive codes shows that case matters to all the column's short codes.
    has_codes = any(
        _case_tells_apart(keys) or (not are_initials and _are_letters_apart(keys, sizes))
        for keys in by_letters.values()
        if len(keys) > 1
    )
    merged: dict[str, str] = {}
    for letters, keys in by_letters.items():
        apart = has_codes and len(keys) > 1 and (_is_short(letters) or _case_tells_apart(keys))
        for group in [[key] for key in keys] if apart else [keys]:
            texts = [text for key in group for text in spellings[key]]
            merged |= dict.fromkeys(texts, _commonest(texts, counts))
    return merged


def differing_only_in_case(levels: Iterable[str]) -> list[str]:
    """The levels that differ from another only in case, where that could also have been a slip."""
    alike = grouped((level.casefold(), level) for level in levels if len(level) <= 2).values()
    slips = (same for same in alike if len(same) > 1 and not _case_tells_apart(same))
    return [level for same in slips for level in sorted(same)]


class Vocabulary:
    """A model's levels or classes, to be found however a later request spells them."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = known

    def find(self, text: str) -> str | None:
        """The known text that this is a spelling of, unless there is none or there are several."""
        if text in self._known:
            return text
        found = self._respelt(text)
        return self.synonyms.get(_case_kept_key(text).lower()) if found is None else found

    @cached_property
    def synonyms(self) -> dict[str, str]:
        """The other words for a blank, a yes or a no that it knows."""
        return synonyms(self._known)

    def _respelt(self, text: str) -> str | None:
        if tidy(text) in self._known:
            return tidy(text)
        key = _case_kept_key(text)
        near = self._by_letters.get(_letters(key), [])
        if same_case := [level for level in near if _case_kept_key(level) == key]:
            return same_case[0] if len(same_case) == 1 else None
        if len(near) != 1 or _case_tells_apart([key, _case_kept_key(near[0])]):
            return None
        is_other_case = key.casefold() == _case_kept_key(near[0]).casefold()
        return None if is_other_case and self._has_codes and _is_short(key) else near[0]

    def find_padded(self, number: int) -> str | None:
        """The one level that is this number with zeros before it."""
        levels = self._by_digits.get(str(number).lstrip("0"), [])
        return levels[0] if len(levels) == 1 else None

    @cached_property
    def _by_digits(self) -> dict[str, list[str]]:
        return grouped((level.lstrip("0"), level) for level in self._known if level.isdigit())

    @cached_property
    def _by_letters(self) -> dict[str, list[str]]:
        return grouped((_letters(_case_kept_key(level)), level) for level in self._known)

    @cached_property
    def _has_codes(self) -> bool:
        return any(len(levels) > 1 for levels in self._by_letters.values())


def plain_level(text: str) -> str:
    """Booleans and whole numbers as JSON writes them, so that every format gives the same terms."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def _case_kept_key(text: str) -> str:
    """Without spacing, typography, a final full stop or a number's .0, none of which is meant."""
    text = tidy(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    if " " in text:
        text = _SPACE_NOT_BETWEEN_DIGITS.sub("", text)
    return text.removesuffix(".") or text


def _letters(key: str) -> str:
    """Also the same for 1.5, 1.50 and 1,5, which formats write differently."""
    return f"{parts[1]}.{parts[2]}" if (parts := _FRACTION.fullmatch(key)) else key.casefold()


def _count_letters(key: str) -> int:
    return sum(character.isupper() or character.islower() for character in key)


def _is_short(key: str) -> bool:
    return _count_letters(key) <= 2 and key.casefold() not in _SHORT_WORDS


def _is_genotype(letters: str) -> bool:
    """Whether every letter comes at least twice in a row, as in aa, a/a or aabb."""
    letters = letters.replace("/", "")
    if len(letters) > _LONGEST_GENOTYPE or not (letters.isascii() and letters.isalpha()):
        return False
    return all(len(list(run)) > 1 for _, run in groupby(letters))


def _case_tells_apart(keys: list[str]) -> bool:
    """True of AA and Aa, or of mW and MW: no slip of the shift key gives those."""
    letters = keys[0].casefold()
    if letters in _SHORT_WORDS:
        return False
    if _is_genotype(letters):
        return True
    is_code = _count_letters(letters) <= 3 or any(map(str.isdigit, letters))
    return is_code and any(
        key not in (key.lower(), key.upper(), key.title(), key.capitalize()) for key in keys
    )


def _are_letters_apart(keys: list[str], sizes: Mapping[str, int]) -> bool:
    """A and a are two codes, unless one is so rare beside the other that it must be a slip."""
    if _count_letters(keys[0]) != 1:
        return False
    counts = [sizes[key] for key in keys]
    is_whole_column = len(sizes.keys() - {""}) == len(keys)
    return is_whole_column or min(counts) > _RAREST_MEANT_SHARE * max(counts)


def _commonest(texts: list[str], counts: Mapping[str, int]) -> str:
    if len(texts) == 1:
        return tidy(texts[0])
    tally: Counter[str] = Counter()
    for text in texts:
        tally[tidy(text)] += counts[text]
    return min(tally, key=lambda text: (-tally[text], len(text), text))


def grouped(pairs: Iterable[tuple[Key, str]]) -> dict[Key, list[str]]:
    """The second of each pair, listed under the first."""
    groups: dict[Key, list[str]] = {}
    for key, member in pairs:
        groups.setdefault(key, []).append(member)
    return groups
