"""A block of logged predictions, in memory and as a row of the database.

A database row for each prediction would cost more to write than the prediction does to make.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import orjson

from linserve.prediction_log.inputs import Inputs
from linserve.readers.cells import Value, value_text
from linserve_core.records import Floats, Indices, Label, Record

# Two bytes must hold a level's code, and the last part may add as many rows again.
MOST_ROWS = 2**14
MOST_BYTES = 2**21


class LoggedVersion(Record):
    """The version that gave a block's predictions. It may since have been deleted."""

    version: int
    target: str | None
    classes: list[Label]

    def predicts(self, target: str | None) -> bool:
        """Labels that were sent apart have no name, and may be of any column."""
        return None in (self.target, target) or self.target == target


@dataclass(frozen=True)
class Block:
    """Predictions by one version, on rows with the same columns."""

    answerer: LoggedVersion
    times: Floats
    """In Unix time."""
    ids: list[str]
    probabilities: Floats
    predicted: Indices
    outcomes: list[str | None]
    """Each row's true label, as text, once it is known."""
    inputs: Inputs | None
    """None if they were not asked for."""
    size: int = 0
    """As stored, in bytes."""

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        n_rows, inputs = row["n_rows"], row.get("inputs")
        return cls(
            LoggedVersion.model_validate_json(row["answerer"]),
            np.frombuffer(row["times"], "<f8"),
            orjson.loads(row["ids"]),
            np.frombuffer(row["probabilities"], "<f8").reshape(n_rows, -1),
            np.frombuffer(row["predicted"], "<u2"),
            orjson.loads(row["outcomes"]) if row["outcomes"] else [None] * n_rows,
            inputs and Inputs.from_bytes(inputs, n_rows),
            row["size"],
        )

    @classmethod
    def joined(cls, parts: Sequence["Block"]) -> "Block":
        inputs = [part.inputs for part in parts if part.inputs]
        return cls(
            parts[0].answerer,
            np.concatenate([part.times for part in parts]),
            list(chain.from_iterable(part.ids for part in parts)),
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.predicted for part in parts]),
            list(chain.from_iterable(part.outcomes for part in parts)),
            Inputs.joined(inputs) if inputs else None,
            sum(part.size for part in parts),
        )

    def to_row(self) -> dict[str, Any]:
        assert self.inputs
        contents = {
            "times": self.times.astype("<f8").tobytes(),
            "ids": orjson.dumps(self.ids),
            "probabilities": self.probabilities.astype("<f8", copy=False).tobytes(),
            "predicted": self.predicted.astype("<u2").tobytes(),
            "inputs": self.inputs.to_bytes(),
        }
        return {
            **contents,
            **outcome_columns(self.outcomes),
            "answerer": self.answerer.model_dump_json(),
            "first_at": float(self.times.min()),
            "last_at": float(self.times.max()),
            "n_rows": len(self),
            "size": sum(map(len, contents.values())),
        }

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shape(self) -> Hashable:
        """The same for blocks that can be joined."""
        return self.answerer.version, self.inputs and tuple(self.inputs.names)

    def take(self, rows: Indices) -> Self:
        listed = rows.tolist()
        return replace(
            self,
            times=self.times[rows],
            ids=[self.ids[row] for row in listed],
            probabilities=self.probabilities[rows],
            predicted=self.predicted[rows],
            outcomes=[self.outcomes[row] for row in listed],
            inputs=self.inputs and self.inputs.take(rows),
            size=self.size * len(rows) // len(self),
        )


def outcome_columns(outcomes: list[str | None]) -> dict[str, Any]:
    count = len(outcomes) - outcomes.count(None)
    return {"n_outcomes": count, "outcomes": orjson.dumps(outcomes) if count else None}


def in_runs(blocks: Iterable[Block]) -> Iterator[Block]:
    """The same rows in fewer blocks, each of which is still small."""
    runs: dict[Hashable, list[Block]] = {}
    for block in blocks:
        run = runs.setdefault(block.shape, [])
        run.append(block)
        if sum(map(len, run)) >= MOST_ROWS or sum(own.size for own in run) >= MOST_BYTES:
            yield Block.joined(runs.pop(block.shape))
    yield from map(Block.joined, runs.values())


def id_text(id: Value) -> str:
    """The same for 7, 7.0 and "7", which formats write differently, but not for "007"."""
    text = id.strip() if type(id) is str else value_text(id)
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text
