"""An answer's bytes, which for many rows are written a piece at a time and never held whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from linserve_core.records import Record

# JSON always escapes it, so it can mark where a list belongs.
_GAP = b"\0"
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS


@dataclass(slots=True)
class Answer:
    """What a route's work gives, in this process or in another."""

    content: bytes | Iterator[bytes]
    media_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, record: Record) -> "Answer":
        return cls(record.model_dump_json().encode())


@dataclass(frozen=True)
class LongList:
    """A list for `json_content`, as its parts, which are made only as they are written."""

    parts: Iterable[Any]


def listed(pieces: list[slice], items_of: Callable[[slice], Any]) -> Any:
    """The items of all these pieces of rows, as one list for `json_content`."""
    return items_of(pieces[0]) if len(pieces) == 1 else LongList(map(items_of, pieces))


def json_content(document: dict[str, Any]) -> bytes | Iterator[bytes]:
    """The document as JSON: bytes, or chunks of them if it holds a `LongList`."""
    lists: list[LongList] = []

    def put_off(long: LongList) -> orjson.Fragment:
        lists.append(long)
        return orjson.Fragment(_GAP)

    text = orjson.dumps(document, put_off, _OPTIONS)
    return _filled(text.split(_GAP), lists) if lists else text


def _filled(around: list[bytes], lists: list[LongList]) -> Iterator[bytes]:
    for before, long in zip(around, lists, strict=False):
        yield before + b"["
        for index, part in enumerate(filter(len, long.parts)):
            yield b"," * bool(index) + orjson.dumps(part, None, _OPTIONS)[1:-1]
        yield b"]"
    yield around[-1]
