"""What a column's name says about it."""

import re

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {"id", "uuid", "guid"}
_ID_NAME = re.compile(
    r"(cust|customer|user|client|member|acct|account|order|patient|emp|employee|row)(id|no|num)"
    r"|.*(编号|序号)"
)
_INDEX_NAME = re.compile(r"\(unnamed 1\)|unnamed: 0(\.\d)?|row.?names?")
# These end the names of identifiers, but of measurements too.
_ID_ENDINGS = {"no", "nr", "num", "number", "key", "code", "ref", "phone", "account", "ticket"}
_ID_ENDINGS |= {"row", "index", "idx", "serial", "obs", "record", "invoice", "sku", "mrn", "ssn"}


def name_words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def is_index(name: str) -> bool:
    """What pandas and R call the row labels that they write with a table."""
    return bool(_INDEX_NAME.fullmatch(name.lower()))


def is_named_as_id(name: str) -> bool:
    words = name_words(name)
    return not _ID_WORDS.isdisjoint(words[:1] + words[-1:]) or bool(
        _ID_NAME.fullmatch(name.lower())
    )


def may_be_id(name: str) -> bool:
    """Only a hint: the values must agree."""
    return (
        is_named_as_id(name)
        or is_index(name)
        or not _ID_ENDINGS.isdisjoint(name_words(name)[-1:])
        or name.lower().endswith(("#", "nummer", "号"))
    )
