"""Recognising people's names and addresses, which a model must not keep as levels."""

import re
from collections.abc import Callable

from linserve.tables.columns.headers import PEOPLE, name_words

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")
_IP_ADDRESS = re.compile(r"(\d{1,3}\.){3}\d{1,3}|([\da-f]{0,4}:){5,7}[\da-f]{1,4}", re.IGNORECASE)
_STREET = re.compile(
    r"\b\d+[a-z]?,? ([^\W\d][\w'.-]* ){1,4}(st|street|rd|road|ave|avenue|ln|lane|dr|drive|blvd"
    r"|boulevard|way|ct|court|pl|place|terrace|close|square)\b"
    r"|\b\d+,? (rue|avenue|boulevard) \w|(straße|strasse|str\.|weg|gasse|straat|laan) ?\d",
    re.IGNORECASE,
)
_PERSONAL_HEADER = re.compile(
    rf"(.* )?((first|last|middle|given|family|full|maiden|nick|sur|fore|contact|{PEOPLE}) ?name"
    r"|vorname|nachname|e ?mail|address|addr|address line|street|phone|phone number|telephone)"
)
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
# Under a header such as `email`, a few values are a yes and a no, or kinds of address.
_FEWEST_VALUES = 8
_MOST, _MANY = 0.5, 0.2


def are_emails(texts: list[str]) -> bool:
    return _share(_EMAIL.fullmatch, texts) >= _MOST


def are_personal(name: str, texts: list[str]) -> bool:
    """`texts` are some of the column's distinct values."""
    if are_emails(texts):
        return True
    if len(texts) < _FEWEST_VALUES:
        return False
    header = " ".join(name_words(name))
    if _PERSONAL_HEADER.fullmatch(header):
        return True
    if max(_share(_STREET.search, texts), _share(_IP_ADDRESS.fullmatch, texts)) >= _MOST:
        return True
    return _share(_CAPITALISED_WORDS.fullmatch, texts) >= _MOST and (
        bool(_MAYBE_PERSONAL_HEADER.fullmatch(header))
        or _share(_GIVEN_NAMES.search, texts) >= _MANY
    )


def _share(matches: Callable[[str], object], texts: list[str]) -> float:
    # Cut short, since a pattern may take the square of a cell's length.
    return sum(bool(matches(text[:100])) for text in texts) / len(texts)
