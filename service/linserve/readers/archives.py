"""Compressed bodies and files, unpacked within a limit."""

import gzip
import io
import re
import zipfile
import zlib
from pathlib import PurePosixPath

from linserve.readers.damage import refusing_damage
from linserve.readers.signatures import GZIP, ZIP, zipped_format
from linserve_core.errors import LinserveError, quote_some

# What zipfile raises for a damaged, encrypted or oddly compressed archive.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)

# Published beside a table, to describe it.
_ABOUT_THE_DATA = {".md", ".names", ".pdf", ".doc", ".docx", ".html", ".rtf", ".png", ".jpg"}
_NOT_DATA = re.compile(r"\..*|index|(readme|licen[cs]e)(\.txt)?")


def is_archive(body: bytes) -> bool:
    """Whether it is compressed. So is a workbook, which `unpack` leaves as it is."""
    return body.startswith((GZIP, ZIP))


def unpack(body: bytes, filename: str, most_bytes: int) -> tuple[bytes, str]:
    """The table in a gzip file or a zip archive, and its name."""
    cause = "The file is compressed, but is damaged, cut short or locked. Save it again."
    with refusing_damage(cause, *ZIP_ERRORS):
        if body.startswith(GZIP):
            return decompress(body, most_bytes), filename.removesuffix(".gz")
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            if zipped_format(archive):
                return body, filename
            member = _only_table(archive)
            _check_size(member.file_size, most_bytes)
            with archive.open(member) as stream:
                return stream.read(member.file_size), member.filename


def decompress(body: bytes, most_bytes: int) -> bytes:
    """From gzip, or from the zlib format that HTTP calls deflate."""
    if body.startswith(GZIP):
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most_bytes + 1)
    else:
        plain = (stream := zlib.decompressobj()).decompress(body, most_bytes + 1)
        if len(plain) <= most_bytes and (not stream.eof or stream.unused_data):
            raise EOFError
    _check_size(len(plain), most_bytes)
    return plain


def _only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [member for member in archive.infolist() if not member.is_dir()]
    paths = [PurePosixPath(member.filename.lower()) for member in files]
    tables = [
        member
        for member, path in zip(files, paths, strict=True)
        if path.suffix not in _ABOUT_THE_DATA and not (files[1:] and _NOT_DATA.fullmatch(path.name))
    ]
    if len(tables) != 1:
        names = quote_some([member.filename for member in tables or files]) or "nothing"
        cause = f"The zip archive must hold one table, and holds {names}. Send one of its files."
        raise LinserveError("unsupported_format", cause)
    # zipfile would unpack a piece of any other method whole, however large that came out.
    if tables[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        cause = "The zip archive is packed by another method than deflate. Send the file in it."
        raise LinserveError("unsupported_format", cause)
    return tables[0]


def _check_size(n_bytes: int, most_bytes: int) -> None:
    if n_bytes > most_bytes:
        raise LinserveError(
            "body_too_large",
            f"The body unpacks to more than the limit of {most_bytes / 2**20:g} MB. Send fewer "
            "rows, or raise LINSERVE_MAX_BODY_MB.",
        )
