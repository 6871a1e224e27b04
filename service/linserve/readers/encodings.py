"""A text file's bytes as UTF-8, whatever they were saved in."""

import codecs
import re
from itertools import islice

from linserve_core.errors import LinserveError, Remedy

_UNICODE = ["utf-8", "utf-8-sig", "utf-16"]
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "gb18030", "big5hkscs", "cp932", "cp949"]
# A word or two such as España score almost alike in Windows-1250, which is far rarer.
_PRIORS = {"cp1252": 1.6}
# These are for host names and source code. Punycode also takes the square of a file's length.
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape"}
_LONGEST_NAME = 40

# Not a pipe, which can be the second byte of a Chinese or Japanese character.
_CELL_END = re.compile(rb'[,;\t\r\n"]')
_FROM_BEYOND_ASCII = re.compile(rb'[\x80-\xff][^,;\t\r\n"]*')
# A byte that stands alone, as in £5 or 18 à 25, shows no language.
_WORD = re.compile(rb"[\x80-\xff][@-\xff]|[A-Za-z][\x80-\xff]")
_CELLS_TO_DETECT_FROM, _BYTES_BEFORE = 20_000, 100
_NAME_IT = Remedy(goal="read it as it is", option="encoding")


def is_text_encoding(name: str) -> bool:
    """Whether Python knows it as a way to save text."""
    if len(name) > _LONGEST_NAME or not name.isprintable():
        return False
    try:
        "".encode(name)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(name).name not in _NOT_FOR_FILES


def cells_beyond_ascii(text: bytes) -> bytes:
    """The distinct cells that show a table's encoding, one to a line. The rest could be in any."""
    cells = []
    ends = _FROM_BEYOND_ASCII.finditer(b"" if text.isascii() else text)
    for end in islice(ends, _CELLS_TO_DETECT_FROM):
        before = text[max(end.start() - _BYTES_BEFORE, 0) : end.start()]
        cells.append(_CELL_END.split(before)[-1] + end[0] + b"\n")
    return b"".join(cell for cell in dict.fromkeys(cells) if _WORD.search(cell))


def detect_encoding(body: bytes, of_training: str | None = None) -> str:
    """The likeliest encoding. A few rows to score show too little to overturn a model's own."""
    if body.isascii():
        return "utf-8"
    # Imported here so that a process that only scores JSON never loads it.
    import chardet

    own = of_training if _is_code_page(of_training) else None
    if not (cells := cells_beyond_ascii(body)):
        return own or "cp1252"
    found = chardet.detect_all(
        cells,
        ignore_threshold=True,
        include_encodings=_UNICODE if own else _UNICODE + _CODE_PAGES,
        no_match_encoding=None,
        compat_names=False,
    )
    best = max(found, key=lambda each: each["confidence"] * _PRIORS.get(each["encoding"] or "", 1))
    return best["encoding"] or own or "cp1252"


def as_utf8(body: bytes, encoding: str) -> bytes:
    """Without a byte-order mark. Bytes that are not in that encoding are refused."""
    try:
        is_ready = encoding == "utf-8" and body.isascii()
        data = body if is_ready else body.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        where = f" at byte {getattr(error, 'start', 0)}"
    else:
        if b"\0" not in data[:4]:
            return data
        where = ""
    cause = f"The file is not {encoding} text{where}. Save it as CSV in UTF-8."
    raise LinserveError("unreadable_file", cause, remedies=[_NAME_IT])


def _is_code_page(name: str | None) -> bool:
    return bool(
        name
        and is_text_encoding(name)
        and not codecs.lookup(name).name.startswith(("utf", "ascii"))
    )
