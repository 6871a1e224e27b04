"""Recognising people's names and addresses, which a model must not keep as levels."""

import re
from collections.abc import Callable

from linserve.schema.column_typing.names import PEOPLE, name_words

_EMAIL = re.compile(r"\w@[\w-]+\.\w")
_PHONE = re.compile(r"\d[\d ()./-]{6}")
_IP_ADDRESS = re.compile(r"(\d{1,3}\.){3}\d{1,3}|([\da-f]{0,4}:){5,7}[\da-f]{1,4}", re.IGNORECASE)
_STREET = re.compile(
    r"\b\d+[a-z]?,? ([^\W\d][\w'.-]* ){1,4}(st|street|rd|road|ave|avenue|ln|lane|dr|drive|blvd"
    r"|boulevard|way|ct|court|pl|place|terrace|close|square)\b"
    r"|\b\d+,? (rue|avenue|boulevard) \w|(straße|strasse|str\.|weg|gasse|straat|laan) ?\d",
    re.IGNORECASE,
)
_PERSONAL_HEADER = re.compile(
    rf"(.* )?((first|last|middle|given|family|full|maiden|nick|sur|fore|contact|{PEOPLE}) ?name"
    rf"|vorname|nachname)|(({PEOPLE}|home|work|billing|shipping|mailing|postal|street) )?"
    r"(address|addr|address line|street)|.*(姓名|地址|氏名|住所)"
)
_PHONE_HEADER = re.compile(r"(.* )?(phone|telephone|mobile|tel|fax)( no| number)?")
# These often hold something else, so the values must look like names too.
_MAYBE_PERSONAL_HEADER = re.compile(rf"name|(.* )?({PEOPLE}|contact|owner|author|holder)")
_CAPITALISED_WORDS = re.compile(r"[^\W\da-z][^\W\d]*([ ,.'’-]+[^\W\da-z][^\W\d]*){1,3}\.?")
# Enough of the commonest to show in any long list of people, under whatever header.
_GIVEN_NAMES = re.compile(
    r"\b(mr|mrs|ms|miss|adam|ahmed|alex|ali|alice|amy|ana|andrea|andrew|ann|anna|anne|anthony"
    r"|barbara|ben|bob|brian|carlos|carol|charles|chris|christopher|daniel|david|elena|elizabeth"
    r"|emily|emma|eric|eva|fatima|george|hannah|hans|ivan|jack|james|jan|jane|jean|jennifer|jessica"
    r"|john|jose|joseph|juan|julia|karen|kevin|laura|liam|linda|lisa|luis|maria|marie|mark|mary"
    r"|matthew|michael|michelle|mohammed|noah|olga|olivia|omar|patricia|paul|peter|priya|richard"
    r"|robert|sam|sara|sarah|sofia|sophie|steven|susan|thomas|tom|wei|william)\b",
    re.IGNORECASE,
)
# A few values are kinds of address, or brands that bear their founders' names.
_FEWEST_VALUES, _FEWEST_WITHOUT_A_HEADER = 8, 20
_MOST, _MANY = 0.5, 0.2


def are_emails(texts: list[str]) -> bool:
    """Whether half of the texts, or more, hold an email address."""
    return _share(_EMAIL.search, texts) >= _MOST


def are_personal(name: str, texts: list[str]) -> bool:
    """Whether a column holds people's names or addresses, by its name and its cells.

    `texts` are the cells of some rows, so that a few stray ones count for no more than that.
    """
    if are_emails(texts):
        return True
    if (n_distinct := len(set(texts))) < _FEWEST_VALUES:
        return False
    header = " ".join(name_words(name)) or name
    patterns = [_STREET.search, _IP_ADDRESS.fullmatch]
    patterns += [_PHONE.search] if _PHONE_HEADER.fullmatch(header) else []
    if _PERSONAL_HEADER.fullmatch(header) or any(_share(own, texts) >= _MOST for own in patterns):
        return True
    if _share(_CAPITALISED_WORDS.fullmatch, texts) < _MOST:
        return False
    if _MAYBE_PERSONAL_HEADER.fullmatch(header):
        return True
    return n_distinct >= _FEWEST_WITHOUT_A_HEADER and _share(_GIVEN_NAMES.search, texts) >= _MANY


def _share(matches: Callable[[str], object], texts: list[str]) -> float:
    # Cut short, since a pattern may take the square of a cell's length.
    return sum(bool(matches(text[:100])) for text in texts) / len(texts)
