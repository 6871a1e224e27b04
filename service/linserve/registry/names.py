"""What a model may be called."""

import unicodedata

from linserve_core.errors import LinserveError

LONGEST_NAME = 64
NAME_RULE = (
    f"Up to {LONGEST_NAME} letters and digits of any script, with '-', '_' and '.' allowed after "
    "the first."
)


def model_name(text: str) -> str:
    """The name in its one stored form. Refuses any that breaks `NAME_RULE`."""
    # One name, whether its accents come composed or, as macOS stores them, apart.
    name = unicodedata.normalize("NFC", text)
    is_valid = (
        len(name) <= LONGEST_NAME
        and name[:1].isalnum()
        and all(c in "-_." or unicodedata.category(c)[0] in "LMN" for c in name)
    )
    if not is_valid:
        raise LinserveError("invalid_name", f"That is not a valid model name. {NAME_RULE}")
    return name
