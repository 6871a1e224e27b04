"""What a file is by its first bytes, which unlike its name can't be mistaken."""

import io
import re
import zipfile
from contextlib import suppress
from typing import NoReturn

from linserve.readers.table import Format
from linserve_core.errors import LinserveError

GZIP, ZIP, _OFFICE_97 = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_ZIPPED: dict[str, Format] = {"xl/workbook.xml": "xlsx", "content.xml": "ods"}
_OTHER_ZIPPED = {
    "xl/workbook.bin": "an xlsb workbook",
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "Index/Document.iwa": "a Numbers document",
}
_OTHERS = {
    "a PDF": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0",
    "a Stata file": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "an SPSS file": rb"\$FL[23]@",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an R data file": rb"RD[ABX][23]\n|X\n\0\0\0",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an HDF5 file": rb"\x89HDF",
    "an Arrow or Feather file": rb"ARROW1\0|FEA1\0",
    "an Avro file": rb"Obj\x01",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an SQLite database": rb"SQLite format 3\0",
    "Weka's ARFF": rb"(?i)(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation\s",
    "HTML or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)[\s>]",
    "an RTF document": rb"\{\\rtf",
    "compressed with gzip or zip": rb"\x1f\x8b|PK\x03\x04",
    "compressed with bzip2, xz or zstd": rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a tar archive": rb".{257}ustar(\0|  \0)",
}
_PATTERNS = {what: re.compile(signature, re.DOTALL) for what, signature in _OTHERS.items()}
_BYTES_TO_LOOK_AT = 2**16
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_KINDS_OF_CONTROL_IN_BINARY = 10


def signed_format(body: bytes) -> Format | None:
    """That of a workbook or of Parquet, or None for text. Any other kind of file is refused."""
    if body.startswith(b"PAR1") and body.endswith(b"PAR1"):
        return "parquet"
    if body.startswith(_OFFICE_97):
        return "xls"
    if body.startswith(ZIP):
        with (
            suppress(zipfile.BadZipFile, NotImplementedError, UnicodeError),
            zipfile.ZipFile(io.BytesIO(body)) as archive,
        ):
            if format := zipped_format(archive):
                return format
    for what, pattern in _PATTERNS.items():
        if pattern.match(body, 0, _BYTES_TO_LOOK_AT):
            _refuse(what)
    return None


def refuse_binary(body: bytes) -> None:
    """For a file that would otherwise be read as text in whichever encoding fits it least badly."""
    is_utf16 = body.startswith((b"\xff\xfe", b"\xfe\xff"))
    if not is_utf16 and len(set(_CONTROL.findall(body, 0, 2**11))) >= _KINDS_OF_CONTROL_IN_BINARY:
        _refuse("binary data of some other kind")


def zipped_format(archive: zipfile.ZipFile) -> Format | None:
    """That of a workbook, or None for a plain archive."""
    names = set(archive.namelist())
    for name in names & _OTHER_ZIPPED.keys():
        _refuse(_OTHER_ZIPPED[name])
    return next((format for name, format in _ZIPPED.items() if name in names), None)


def _refuse(what: str) -> NoReturn:
    cause = f"The file seems to be {what}. Save the table as CSV, xlsx or Parquet, and send that."
    raise LinserveError("unsupported_format", cause)
