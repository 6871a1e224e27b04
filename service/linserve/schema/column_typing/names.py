"""What a column's name says about it."""

import re

# Words for a person or an account, whose rows are correlated.
PEOPLE = (
    "account|acct|applicant|borrower|client|cust|customer|emp|employee|household|member"
    "|participant|patient|person|respondent|student|subscriber|user"
)

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {"id", "uuid", "guid"}
_ID_NAME = re.compile(
    r"(cust|customer|user|client|member|acct|account|order|patient|emp|employee|row)(id|no|num)"
    r"|.*(编号|序号)"
)
_PERSON_ID_NAME = re.compile(
    rf"(.* )?({PEOPLE}|subject) ?(id|uuid|guid|key|ref)|id ({PEOPLE})"
    # A household's or an employee's number may well be a count.
    r"|(.* )?(account|acct|client|cust|customer|patient|subject|user) ?(no|nr|nbr|num|number)"
    r"|id|mrn|ssn|pid|uid|u?subjid|user ?name|(kunden|patienten) ?(nummer|nr)"
)
_PERSON_NAME = re.compile(r"patient|subject|participant|respondent|customer|client|user")
_NO_NAME = re.compile(r"\(unnamed \d+\)|Unnamed: \d+")
_INDEX_NAME = re.compile(r"\(unnamed 1\)|unnamed: 0(\.\d)?|row.?names?")
# Names of identifiers, and now and then of something else.
_MAYBE_ID_NAME = re.compile(
    r"(no|nr|num|number|row|index|idx|obs)"
    r"|(.* )?(key|code|ref|phone|account|ticket|serial|record|invoice|sku|mrn|ssn)"
    r"|(.* )?(acct|account|card|case|claim|client|contract|cust|customer|employee|invoice|loan"
    r"|member|order|patient|phone|policy|record|ref|reference|row|serial|ticket) (no|nr|num|number)"
)
_CODE_NAME = re.compile(
    r"(.* )?(code|\w+ cd|zip|zcta|plz|postleitzahl|cep|postal|tract|geoid|sic|nace|isic|isco|mcc"
    r"|icd|cpt|drg|(zip|post|postal|pin|area|country|region)(code|cd)|\w*(fips|naics))"
    r"( id| no| number)?|code postal|codigo postal|.*(邮编|邮政编码|代码|郵便番号|コード)"
)
_OF_AMOUNTS = {
    "lines",
    "of",
    "to",
    "by",
    "per",
    "in",
    "n",
    "num",
    "count",
    "avg",
    "mean",
    "total",
    "has",
    "is",
    "same",
}
_QUANTITY_WORDS = {"age", "year", "salary", "income", "price", "amount", "revenue", "cost", "sales"}
_QUANTITY_WORDS |= {"balance", "population", "score", "weight", "height"}


def name_words(name: str) -> list[str]:
    """A name's words in lower case, whether it is in snake_case, camelCase or plain words."""
    return [word.lower() for word in _WORDS.findall(name)]


def is_index(name: str) -> bool:
    """Whether it is what pandas and R call the row labels that they write with a table."""
    return bool(_INDEX_NAME.fullmatch(name.lower()))


def is_unnamed(name: str) -> bool:
    """Whether its header was blank, here or when pandas read it."""
    return bool(_NO_NAME.fullmatch(name))


def is_named_as_id(name: str) -> bool:
    """Whether it says outright that it is an ID, of anything."""
    words = name_words(name)
    has_id_word = not _ID_WORDS.isdisjoint(words[:1] + words[-1:])
    return has_id_word or bool(_ID_NAME.fullmatch(name.lower()))


def is_named_as_code(name: str) -> bool:
    """Whether it names a scheme of codes, as `zip` or `NAICS` does, and not an amount by one."""
    words = name_words(name)
    return bool(_CODE_NAME.fullmatch(" ".join(words) or name)) and _OF_AMOUNTS.isdisjoint(words)


def is_named_as_person_id(name: str) -> bool:
    """Whether it names a person's ID, of which even a few must not become levels."""
    return bool(_PERSON_ID_NAME.fullmatch(" ".join(name_words(name))))


def is_named_as_person(name: str) -> bool:
    """Whether it is a word such as `patient`, which is an ID only if its values are codes."""
    return bool(_PERSON_NAME.fullmatch(name.lower()))


def is_named_as_quantity(name: str) -> bool:
    """Whether it names an amount, which may then look like a row number and not be one."""
    return not _QUANTITY_WORDS.isdisjoint(name_words(name)) and not may_be_id(name)


def may_be_id(name: str) -> bool:
    """Whether it hints at an ID, as `ticket` does. The values must agree."""
    if is_named_as_id(name) or is_index(name) or name.lower().endswith(("#", "nummer", "号")):
        return True
    return bool(_MAYBE_ID_NAME.fullmatch(" ".join(name_words(name))))


def may_be_anyones_id(name: str) -> bool:
    """As `may_be_id`, or the name of a person or of their ID, such as `patient` or `mrn`."""
    return may_be_id(name) or is_named_as_person(name) or is_named_as_person_id(name)
