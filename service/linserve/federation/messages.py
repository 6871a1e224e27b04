"""What a coordinator sends to the sites: a job, its rounds of questions, and its end."""

from functools import cached_property
from typing import Annotated, Any, Literal, NoReturn

import numpy as np
from pydantic import Field, RootModel

from linserve.readers.spelling import header_key, plain_level, tidy
from linserve.requests import ColumnTypes
from linserve_core.data.columns import BLANK_LEVEL, Category, Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels, label_text
from linserve_core.errors import LinserveError, did_you_mean, quote
from linserve_core.features.encoder import Encoder
from linserve_core.limits import MAX_CLASSES, check_limit
from linserve_core.options import refuse_option
from linserve_core.records import Floats, Indices, Label, Record

MOST_FOLDS, MOST_TERMS = 10, 1_000
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Schema(Record):
    """The columns, levels and classes, which the coordinator states so that no site need tell."""

    types: ColumnTypes
    target: str

    def check(self) -> None:
        if len(set(map(header_key, self.types))) < len(self.types):
            refuse_option("`schema` names a column twice.")
        if (labels := self.types.get(self.target)) is None:
            hint = did_you_mean(self.target, self.types) or " Add it, with its classes."
            refuse_option(f"`schema` lacks the target, {quote(self.target)}.{hint}")
        if not isinstance(labels, list) or not 2 <= len(set(labels)) <= MAX_CLASSES:
            refuse_option(
                f"`schema` must list the classes of the target, {quote(self.target)}: from 2 to "
                f"{MAX_CLASSES} of them."
            )
        if len(self.types) < 2:
            refuse_option("`schema` needs a column to learn from, besides the target.")
        check_limit(self.n_terms, MOST_TERMS, "terms in `schema`", "List fewer columns or levels.")
        if BLANK_LEVEL in self.classes:
            refuse_option("`schema` lists a blank as a class. Rows with no label are left out.")

    @cached_property
    def features(self) -> list[str]:
        return [name for name in self.types if name != self.target]

    @cached_property
    def numbers(self) -> list[str]:
        return [name for name in self.features if self.types[name] == "number"]

    @cached_property
    def levels(self) -> dict[str, list[str]]:
        """Of each category, spelt as a model stores them, and with the blank first."""
        listed = {name: self.types[name] for name in self.features if name not in self.numbers}
        return {
            name: list(dict.fromkeys([BLANK_LEVEL, *map(_spelt, own)]))
            for name, own in listed.items()
        }

    @cached_property
    def classes(self) -> list[Label]:
        return Labels.from_values(self.types[self.target], np.arange(0)).classes

    @property
    def n_terms(self) -> int:
        """With the intercept, and without those for blanks."""
        return 1 + len(self.numbers) + sum(len(own) - 1 for own in self.levels.values())

    def dataset(self, numbers: Floats, codes: Indices) -> MemoryDataset:
        """`codes` has a column for each category, and a last one for the class."""
        pairs = zip(self.levels.items(), codes.T, strict=False)
        categories = [Category(name, levels, own) for (name, levels), own in pairs]
        features = Features(self.numbers, numbers, categories)
        return MemoryDataset(features, Labels(self.classes, codes[:, -1]))


class Job(Record):
    """Each site answers with a fresh key. The digest of this message then names the job."""

    step: Literal["open"] = "open"
    coordinator: str
    nonce: str
    issued_at: float
    share: str
    sites: list[str]
    columns: Schema
    n_folds: Annotated[int, Field(ge=1, le=MOST_FOLDS)]
    holdout: Annotated[float, Field(gt=0, lt=1)] | None
    seed: Annotated[int, Field(ge=0, lt=2**32)]


class Question(Record):
    """One of the closed set of statistics, over some folds as one fit sees them."""

    statistic: str
    arguments: dict[str, Any]
    encoder: Encoder | None
    folds: Annotated[list[int], Field(max_length=MOST_FOLDS)]
    has_class: list[bool]
    class_weights: list[Annotated[float, Field(gt=0)]] | None


class Round(Record):
    """Each site answers with all the questions' sums, masked."""

    step: Literal["round"] = "round"
    job: Digest
    number: Annotated[int, Field(ge=1)]
    keys: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{192}$")]]
    """Each site's answer to the job: its fresh key, signed."""
    questions: Annotated[list[Question], Field(min_length=1, max_length=2 * MOST_FOLDS)]


class End(Record):
    """Each site deletes the job's rows and key."""

    step: Literal["end"] = "end"
    job: Digest


class Message(RootModel[Annotated[Job | Round | End, Field(discriminator="step")]]):
    """Any that a site takes."""


def decline(cause: str) -> NoReturn:
    """A site's refusal, for the coordinator to read. It must say nothing that a cell holds."""
    raise LinserveError("site_refused", cause)


def _spelt(level: Label) -> str:
    return plain_level(tidy(label_text(level)))
