"""Reading posted rows for the predictor, and explaining what it makes of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from linserve.prediction_log.ids import mark_for_log
from linserve.readers.formats import may_be_json
from linserve.readers.limits import BYTES_PER_OBJECT, check_allowance
from linserve.registry.store import Stored
from linserve.requests import (
    ExplainOptions,
    PredictOptions,
    ScoreOptions,
    TransformOptions,
    Upload,
    read_upload,
)
from linserve.schema.apply import InputRows, ScoringSet, features_of
from linserve.schema.date_columns import iso_text
from linserve.use_cases.predictor import Predictor, Scores, in_pieces
from linserve_core.analysis.contributions import (
    Contributions,
    contributions,
    contributors,
    strongest_words,
)
from linserve_core.data.columns import Features
from linserve_core.data.labels import find_class
from linserve_core.features.encoder import Encoder
from linserve_core.limits import MAX_CONTRIBUTIONS, check_limit
from linserve_core.model import Model
from linserve_core.records import Floats, Indices

Options = TypeVar("Options", bound=TransformOptions)

_PLAIN_OPTIONS = {"version", "threshold", "top", "log"}
# In cells, since each is an object of the answer.
_COST_OF_CONTRIBUTION = 8


@dataclass(frozen=True)
class Reasons:
    """Why each of some rows scored as it did."""

    features: Features
    predicted: Indices
    explained: Indices
    """For each row, the index of the class whose score is explained."""
    probabilities: Floats
    """Of each row's explained class."""
    contributions: Contributions
    model: Model

    # These two are worked out when asked for, since CSV has neither.
    @cached_property
    def cells(self) -> dict[str, list[Any]]:
        """For each column or pair, each row's value as it was read."""
        return _cells(self.model.encoder, self.features)

    @cached_property
    def words(self) -> dict[str, list[list[tuple[str, float]]]]:
        """For each text column and row, its strongest words."""
        return strongest_words(self.model, self.features, self.explained)


def read_rows(stored: Stored, upload: Upload[Options]) -> tuple[Options, ScoringSet]:
    """The rows of a body in any format, and the options, to which a JSON body may add."""
    artifact = stored.artifact
    options, table = read_upload(upload, artifact.layout.expected)
    # Rows that are only projected get no prediction to log.
    logged = stored.columns_to_log(options.log) if isinstance(options, PredictOptions) else None
    rows = artifact.reader.input_rows(table, options.decimal, options.id_column, logged)
    if logged is not None:
        mark_for_log(rows, artifact.layout.id_column)
    return options, rows


def read_if_plain(stored: Stored, upload: Upload[ScoreOptions]) -> InputRows | None:
    """The rows as `read_rows` would read them, several times sooner; None unless they are plain."""
    has_plain_options = upload.options.model_fields_set <= _PLAIN_OPTIONS
    if not (has_plain_options and may_be_json(upload.media_type, upload.filename)):
        return None
    if (logged := stored.columns_to_log(upload.options.log)) is None:
        return stored.artifact.plain_reader.read(upload.body)
    if rows := stored.artifact.plain_reader.read(upload.body, logged):
        mark_for_log(rows, stored.artifact.layout.id_column)
    return rows


@dataclass(frozen=True)
class Explainer:
    """Splits the scores of any of a request's rows into a contribution from each column."""

    model: Model
    rows: ScoringSet
    scores: Scores
    columns: list[str]
    explained: int | None
    """The index of the class whose score is explained. None is each row's prediction."""

    @classmethod
    def of(cls, predictor: Predictor, stored: Stored, upload: Upload[ExplainOptions]) -> Self:
        """Reads the rows, and predicts."""
        model, features = stored.artifact.model, stored.artifact.layout.features
        options, rows = read_rows(stored, upload)
        size, what = len(rows.features) * len(features), "contributions (rows × columns)"
        check_limit(size, MAX_CONTRIBUTIONS, what, "Send fewer rows.")
        columns = list(dict.fromkeys([*features, *contributors(model.encoder)]))
        check_allowance(len(rows.features) * (len(columns) + 2) * BYTES_PER_OBJECT)
        label = model.positive if options.label is None else options.label
        index = None if label is None else find_class(model.classes, label, "class")
        return cls(model, rows, predictor.predict(stored, rows, options.threshold), columns, index)

    @property
    def pieces(self) -> list[slice]:
        width = _COST_OF_CONTRIBUTION * len(self.columns) + len(self.model.classes)
        return in_pieces(self.rows, width)

    def reasons(self, some: slice) -> Reasons:
        features = features_of(self.rows.features, some)
        assert isinstance(features, Features)
        assert self.scores.predicted is not None
        predicted = self.scores.predicted[some]
        explained = predicted if self.explained is None else np.full(len(features), self.explained)
        probabilities = self.scores.values[some][np.arange(len(features)), explained]
        parts = contributions(self.model, features, explained, self.columns)
        return Reasons(features, predicted, explained, probabilities, parts, self.model)


def _cells(encoder: Encoder, features: Features) -> dict[str, list[Any]]:
    """None for a blank, and for a vector, which says nothing at a glance."""
    cells: dict[str, list[Any]] = {name: [None] * len(features) for name in features.vectors}
    for name, values in zip(features.number_names, features.numbers.T, strict=True):
        if name not in cells:
            written = iso_text if name in features.dates else float
            cells[name] = [None if math.isnan(own) else written(own) for own in values.tolist()]
    for column in [*features.categories, *features.texts]:
        cells[column.name] = [column.levels[code] or None for code in column.codes.tolist()]
    for grid in [*encoder.products, *encoder.smooths]:
        if grid.axes[1:]:
            cells[grid.contribution] = list(zip(*(cells[a.column] for a in grid.axes), strict=True))
    return cells
