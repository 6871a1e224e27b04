"""The target: sorted classes, and each row's index among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from linserve_core.errors import LinserveError, quote, quote_some
from linserve_core.limits import MAX_CLASSES, check_limit
from linserve_core.records import Indices, Label

_FEWEST_CLASSES_TO_DOUBT = 10
_LARGEST_INTEGER = 2**63 - 1


@dataclass(frozen=True)
class Labels:
    """Row i has the label `classes[codes[i]]`."""

    classes: list[Label]
    codes: Indices

    @classmethod
    def from_array(cls, y: ArrayLike) -> Self:
        # Left to itself, numpy would turn [True, 1, "1"] into three strings.
        array = np.asarray(y, dtype=None if hasattr(y, "dtype") else object)
        if array.ndim != 1:
            raise LinserveError("invalid_labels", "The labels must be a flat list, one per row.")
        if array.dtype.kind in "biu" and len(array) and 0 <= array.min() <= array.max() < 2**16:
            # Small whole numbers are counted, which is many times quicker than sorting them.
            is_present = np.bincount(array.astype(np.intp, copy=False)) > 0
            classes = np.flatnonzero(is_present).astype(array.dtype).tolist()
            return cls(classes, (np.cumsum(is_present, dtype=np.int32) - 1).take(array))
        if array.dtype != object:
            distinct, codes = np.unique(array, return_inverse=True)
            return cls.from_values(distinct.tolist(), codes)
        values = [v.item() if isinstance(v, np.generic) else v for v in array]
        return cls.from_values(values, np.arange(len(values)))

    @classmethod
    def from_values(cls, values: Sequence[object], codes: Indices) -> Self:
        """Row i has the label `values[codes[i]]`."""
        labels = [_as_label(value) for value in values]
        if len(kinds := {type(label).__name__ for label in labels}) > 1:
            words = {"bool": "booleans", "int": "integers", "str": "strings"}
            raise LinserveError(
                "mixed_labels",
                f"The labels mix {' and '.join(words[kind] for kind in sorted(kinds))}. "
                "Send them all as one type.",
            )
        classes = sorted(set(labels))
        indices = {label: index for index, label in enumerate(classes)}
        return cls(classes, np.array([indices[label] for label in labels], dtype=np.int32)[codes])

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.classes))

    def indices(self, classes: Sequence[Label]) -> Indices:
        """Where some of the classes stand among them all."""
        indices = {label: index for index, label in enumerate(self.classes)}
        return np.array([indices[label] for label in classes])

    def take(self, rows: Indices) -> "Labels":
        """Without the classes that only the other rows have."""
        codes = self.codes[rows]
        is_present = np.bincount(codes, minlength=len(self.classes)) > 0
        renumbered = np.cumsum(is_present, dtype=np.int32) - 1
        return Labels(list(compress(self.classes, is_present)), renumbered[codes])

    def check_learnable(self) -> None:
        n_classes = len(self.classes)
        if n_classes < 2:
            raise LinserveError(
                "one_class",
                "Every row has the same label, so there is only one class. A classifier needs "
                "rows of at least two classes.",
            )
        if n_classes >= _FEWEST_CLASSES_TO_DOUBT and n_classes > len(self) / 2:
            raise too_many_values(n_classes, len(self))
        remedy = "If the target holds measurements, group them."
        check_limit(n_classes, MAX_CLASSES, "classes", remedy)


def count_scores(n_classes: int) -> int:
    """Two classes share one score."""
    return 1 if n_classes == 2 else n_classes


def reported_indices(n_classes: int, positive_index: int | None) -> list[int]:
    """The classes that figures describe: the positive one, or else all of them."""
    return list(range(n_classes)) if positive_index is None else [positive_index]


def too_many_values(n_values: int, n_rows: int, column: str | None = None) -> LinserveError:
    return LinserveError(
        "continuous_target",
        f"The target has {n_values:,} different values in {n_rows:,} rows, so it holds "
        "measurements or IDs, not classes. Name another target, or group its values.",
        column,
    )


def _as_label(value: object) -> Label:
    if isinstance(value, float) and np.isfinite(value):
        if not value.is_integer():
            raise LinserveError(
                "continuous_target",
                "The target holds fractions, so it is a column of measurements, not classes. "
                "Name another target, or group its values into classes such as 'low' and 'high'.",
            )
        value = int(value)
    if isinstance(value, str) or (isinstance(value, int) and abs(value) <= _LARGEST_INTEGER):
        return value
    raise LinserveError(
        "invalid_labels", "Every label must be a string, a 64-bit integer or a boolean."
    )


def label_text(label: Label | float) -> str:
    """A label as JSON spells it, which is how a query string or a mapping's key must name it."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return str(label).lower() if isinstance(label, bool) else str(label)


def find_label(labels: Sequence[Label], wanted: Label) -> int | None:
    """The one spelt so, or else the only one spelt so apart from case, spaces or a final .0."""
    texts = [label_text(label) for label in labels]
    for key in (str, lambda text: text.strip().casefold().removesuffix(".0")):
        indices = [i for i, text in enumerate(texts) if key(text) == key(label_text(wanted))]
        if len(indices) == 1:
            return indices[0]
    return None


def find_class(classes: Sequence[Label], wanted: Label, option: str) -> int:
    if (index := find_label(classes, wanted)) is not None:
        return index
    raise LinserveError(
        "invalid_option",
        f"`{option}` names {quote(wanted)}, which is not a class. "
        f"The classes are {quote_some(classes)}.",
        option=option,
    )
