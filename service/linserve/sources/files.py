"""Finding a source's files, none of which may lie outside the root."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NoReturn
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from linserve.logs import log
from linserve.readers.cells import Value
from linserve_core.errors import LinserveError, Notice, quote, quote_some
from linserve_core.limits import check_limit

_MOST_FILES = 100_000
_LONGEST_PATH, _LONGEST_NAME = 1024, 255
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
# Dask names its CSV files .part.
_TABLES = ("", ".csv", ".tsv", ".part", *PARQUET_SUFFIXES)
# Of Delta Lake, Hudi and Iceberg.
_TABLE_LOGS = ("_delta_log", ".hoodie", ".metadata.json")
_OTHER_TABLES = (".gz", ".bz2", ".zst", ".xz", ".zip", ".xlsx", ".xls", ".jsonl", ".ndjson")
# A scheme, a drive, a way up, and what a file system could read as any of those.
_LEADS_ELSEWHERE = re.compile(r"^/|^[A-Za-z]:|://|\\|[\x00-\x1f]|(^|/)\.\.(/|$)")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}")
_NOT_TEXT = re.compile("[\ud800-\udfff]")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class SourceFile:
    """One file of a source, with the size and time by which a change to it is noticed."""

    root: str
    name: str
    """Its path under the root."""
    size: int
    modified: int | None
    constants: dict[str, Value]
    """The columns that folders such as `year=2024` stand for."""

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Opens the file. It is checked again, since this may be another machine, or much later."""
        with _reaching_root():
            system, path = _located(self.root, self.name)
            self._check(system.get_file_info(path))
            with system.open_input_file(path) as file:
                yield file
            self._check(system.get_file_info(path))

    def _check(self, found: fs.FileInfo) -> None:
        if (found.size, found.mtime_ns) != (self.size, self.modified):
            raise LinserveError(
                "source_changed",
                "The file changed or went away while it was being read. On a cluster, every worker "
                "must see the same LINSERVE_SOURCE_ROOT.",
            )


def find_files(root: str, source: str) -> tuple[list[SourceFile], list[Notice]]:
    """A source's files, by name. As in Spark, names that start with . or _ are not data."""
    start = PurePosixPath(source)
    is_too_long = max(len(part.encode()) for part in (*start.parts, "")) > _LONGEST_NAME
    if len(source) > _LONGEST_PATH or is_too_long or _LEADS_ELSEWHERE.search(source):
        _outside(source)
    with _reaching_root():
        system, path = _located(root, str(start))
        found = system.get_file_info(path)
        # In an object store, an empty object may mark a folder of the same name.
        may_be_folder = found.size == 0 and not isinstance(system, fs.LocalFileSystem)
        if found.type == fs.FileType.Directory or may_be_folder:
            # A file that is also linked to counts once.
            walked = {info.path: (name, info) for name, info in _walk(root, start, (path,))}
            listed = sorted(walked.values(), key=lambda entry: entry[0])
        elif found.type == fs.FileType.File:
            listed = [(start, found)]
        else:
            _not_found(f"There is no file or folder {quote(source)} under the source root.")
    files, others = [], []
    for name, info in listed:
        if name.suffix.lower() in _OTHER_TABLES:
            raise LinserveError(
                "unsupported_format",
                f"A source is Parquet or unpacked delimited text, and {quote(str(name))} is not.",
            )
        if name == start or name.suffix.lower() in _TABLES:
            constants = _constants(name.relative_to(start).parts[:-1])
            files.append(SourceFile(root, str(name), info.size, info.mtime_ns, constants))
        else:
            others.append(str(name))
    if not files:
        _not_found(f"The folder {quote(source)} has no .parquet, .csv or .tsv file.")
    message = (
        f"Passed over {quote_some(others)}: in a folder, only .parquet, .csv and .tsv are read."
    )
    notices = [Notice(code="other_files", message=message)] if others else []
    _type_constants(files)
    return files, notices


def _walk(
    root: str, folder: PurePosixPath, above: tuple[str, ...]
) -> list[tuple[PurePosixPath, fs.FileInfo]]:
    """A level at a time, so that no link is followed before it has been checked."""
    system, found = _system(root)[0], []
    for base_name, listed in _entries(system, above[-1]):
        if base_name.endswith(_TABLE_LOGS):
            raise LinserveError(
                "unsupported_format",
                f"{quote(str(folder))} belongs to a Delta, Hudi or Iceberg table, whose files "
                "include rows that were deleted. Export it as plain Parquet.",
            )
        if base_name.startswith((".", "_")) and "=" not in base_name:
            continue
        if _NOT_TEXT.search(base_name):
            _not_found(f"A name in {quote(str(folder))} is not plain UTF-8 text. Rename it.")
        name = folder / base_name
        _, path = _located(root, str(name))
        entry = listed or _info(system, path)
        if entry.type == fs.FileType.File:
            found.append((name, entry))
        elif entry.type == fs.FileType.Directory and path not in above:
            found += _walk(root, name, (*above, path))
        else:
            _not_found(f"{quote(str(name))} is a broken or circular link, or not a plain file.")
        check_limit(len(found), _MOST_FILES, "files or more", "Join some of them.")
    return found


def _entries(system: fs.FileSystem, path: str) -> list[tuple[str, fs.FileInfo | None]]:
    if isinstance(system, fs.LocalFileSystem):
        # Arrow's listing would leave out a broken link without a word.
        return [(name, None) for name in sorted(os.listdir(path))]
    listed = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
    return [(entry.base_name, entry) for entry in listed]


def _info(system: fs.FileSystem, path: str) -> fs.FileInfo:
    return system.get_file_info(path) if os.path.exists(path) else fs.FileInfo(path)


@cache
def _system(root: str) -> tuple[fs.FileSystem, str]:
    if "://" not in root:
        return fs.LocalFileSystem(), root
    system, base = fs.FileSystem.from_uri(root)
    return system, base


def _located(root: str, name: str) -> tuple[fs.FileSystem, str]:
    system, base = _system(root)
    if not isinstance(system, fs.LocalFileSystem):
        return system, str(PurePosixPath(base) / name)
    real_base = Path(os.path.realpath(base, strict=True))
    path = Path(os.path.realpath(real_base / name))
    if not path.is_relative_to(real_base):
        _outside(name)
    return system, str(path)


def _constants(folders: tuple[str, ...]) -> dict[str, Value]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder[1:])
    return {name: None if text == _HIVE_NULL else text for name, text in pairs}


def _type_constants(files: list[SourceFile]) -> None:
    """A column is integers only if it is so in every folder: not as 01, 02, …, 12."""
    filled = [(file, n, v) for file in files for n, v in file.constants.items() if v is not None]
    texts = {name for _, name, text in filled if not _WHOLE_NUMBER.fullmatch(str(text))}
    for file, name, text in filled:
        file.constants[name] = text if name in texts else int(text)


@contextmanager
def _reaching_root() -> Iterator[None]:
    """The cause goes to the log alone, since it may name the root's path or host."""
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        log("The source root failed.", "error", cause=str(error).partition("\n")[0])
        raise LinserveError(
            "source_unavailable", "The source can't be read at the moment; the log says why."
        ) from None


def _outside(name: str) -> NoReturn:
    raise LinserveError(
        "invalid_source",
        f"{quote(name)} can't be read. A `source` is a path such as 'churn/2024.parquet', and "
        "neither it nor a link in it may lead outside the source root.",
    )


def _not_found(detail: str) -> NoReturn:
    raise LinserveError("source_not_found", detail)
