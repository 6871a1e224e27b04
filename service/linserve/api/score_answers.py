"""Scores as JSON or CSV, written straight from the arrays."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from linserve.api.answers import Answer, json_content, listed
from linserve.api.csv_output import Lines, write_csv
from linserve.registry.store import Stored
from linserve.schema.apply import InputRows
from linserve.schema.numbers import MARK_NAMES
from linserve.schema.target import probability_columns
from linserve.use_cases.predict import Explainer, Reasons
from linserve.use_cases.predictor import Scores
from linserve_core.records import Floats, Indices, Label

_EXPLANATION_KEYS = ["prediction", "class", "probability", "score", "baseline"]


def scores_answer(
    key: str | None, stored: Stored, scores: Scores, as_csv: bool, top: int | None = None
) -> Answer:
    """Predictions or projections. JSON has the numbers under `key`, or without one, omits them."""
    classes, predicted, pieces = stored.artifact.model.classes, scores.predicted, scores.pieces
    if as_csv:
        return _scores_csv(stored, scores, min(top or 0, len(classes)))
    fields: dict[str, Any] = {}
    if predicted is not None:
        fields["predictions"] = listed(pieces, lambda some: _labels(classes, predicted[some]))
        if top:
            fields["top"] = listed(pieces, lambda some: _top(classes, scores.values[some], top))
        if key:
            fields["classes"] = classes
    if key:
        fields[key] = listed(pieces, scores.values.__getitem__)
    return _json(stored, scores.rows, pieces, fields)


def reasons_answer(stored: Stored, explainer: Explainer, as_csv: bool) -> Answer:
    """Explanations as JSON, with each row's largest contribution first, or as CSV."""
    rows, pieces = explainer.rows, explainer.pieces

    def lines(some: slice) -> Lines:
        reasons = explainer.reasons(some)
        labels, figures, _ = _overview(reasons)
        return labels, np.hstack([figures, reasons.contributions.values])

    if as_csv:
        names = [*_EXPLANATION_KEYS, *(f"contribution_{column}" for column in explainer.columns)]
        return _csv(stored, rows, pieces, names, lines)
    explanations = listed(pieces, lambda some: _explanations(explainer.reasons(some)))
    return _json(stored, rows, pieces, {"explanations": explanations})


def _scores_csv(stored: Stored, scores: Scores, top: int) -> Answer:
    classes, predicted = stored.artifact.model.classes, scores.predicted
    if predicted is None:
        names = [f"discriminant_{index + 1}" for index in range(scores.values[:1].shape[1])]
        return _csv(stored, scores.rows, scores.pieces, names, lambda own: ([], scores.values[own]))

    def lines(some: slice) -> Lines:
        values = scores.values[some]
        ranks = list(_likeliest(values, top).T) if top else []
        return [_labels(classes, own) for own in (predicted[some], *ranks)], values

    names = ["prediction", *(f"top_{rank + 1}" for rank in range(top))]
    names += probability_columns(classes)
    return _csv(stored, scores.rows, scores.pieces, names, lines)


def _overview(reasons: Reasons) -> tuple[list[list[Label]], Floats, Indices]:
    """The labels and the figures of `_EXPLANATION_KEYS`, and each row's columns, largest first."""
    parts, classes = reasons.contributions, reasons.model.classes
    order = np.argsort(-np.abs(parts.values), axis=1, kind="stable")
    # Added in the order shown, so that a reader's sum agrees to the last digit.
    scores = parts.baselines + np.take_along_axis(parts.values, order, 1).cumsum(axis=1)[:, -1]
    labels = [_labels(classes, reasons.predicted), _labels(classes, reasons.explained)]
    return labels, np.column_stack([reasons.probabilities, scores, parts.baselines]), order


def _explanations(reasons: Reasons) -> list[dict[str, Any]]:
    (labels, figures, order), parts = _overview(reasons), reasons.contributions

    def reason(column: str, row: int, contribution: float) -> dict[str, Any]:
        own = {"column": column, "value": reasons.cells[column][row], "contribution": contribution}
        if words := reasons.words.get(column):
            own["words"] = [{"word": word, "contribution": size} for word, size in words[row]]
        return own

    rows = zip(*labels, figures.tolist(), order.tolist(), parts.values.tolist(), strict=True)
    return [
        dict(zip(_EXPLANATION_KEYS, [prediction, label, *numbers], strict=True))
        | {"contributions": [reason(parts.columns[i], row, values[i]) for i in indices]}
        for row, (prediction, label, numbers, indices, values) in enumerate(rows)
    ]


def _likeliest(probabilities: Floats, top: int) -> Indices:
    return np.argsort(-probabilities, axis=1, kind="stable")[:, :top]


def _top(classes: list[Label], probabilities: Floats, top: int) -> list[list[dict[str, Any]]]:
    order = _likeliest(probabilities, top)
    rows = zip(order.tolist(), np.take_along_axis(probabilities, order, 1).tolist(), strict=True)
    return [
        [{"class": classes[i], "probability": p} for i, p in zip(*row, strict=True)] for row in rows
    ]


def _labels(classes: Sequence[Label], indices: Indices) -> list[Label]:
    return [classes[index] for index in indices.tolist()]


def _json(stored: Stored, rows: InputRows, pieces: list[slice], fields: dict[str, Any]) -> Answer:
    body: dict[str, Any] = {"model": stored.identity.model, "version": stored.identity.version}
    is_file = rows.reading and rows.reading.format != "json"
    if rows.ids:
        body["ids"] = listed(pieces, rows.ids[1].__getitem__)
        if is_file or rows.logged is not None:
            body["id_column"] = None if rows.has_made_ids else rows.ids[0]
    body |= fields
    body["warnings"] = [notice.model_dump() for notice in rows.notices]
    if rows.gaps is not None and len(rows.gaps):
        body["gaps"] = rows.gaps
    if rows.reading and is_file:
        body["input"] = rows.reading.model_dump()
    return Answer(json_content(body), headers=_read_as(rows))


def _read_as(rows: InputRows) -> dict[str, str]:
    """For a caller who sends rows in batches, to see that all were read alike."""
    if rows.reading is None:
        return {}
    mark, encoding = rows.reading.decimal, rows.reading.encoding
    found = {"Linserve-Decimal": mark and MARK_NAMES[mark], "Linserve-Encoding": encoding}
    return {name: value for name, value in found.items() if value}


def _csv(
    stored: Stored,
    rows: InputRows,
    pieces: list[slice],
    names: list[str],
    lines: Callable[[slice], Lines],
) -> Answer:
    id_name, ids = rows.ids or (None, [])

    def with_ids(some: slice) -> Lines:
        texts, numbers = lines(some)
        return [ids[some], *texts], numbers

    # CSV has no room for these, so they travel as headers.
    headers = {"Linserve-Version": str(stored.identity.version)} | _read_as(rows)
    if codes := dict.fromkeys(notice.code for notice in rows.notices):
        headers["Linserve-Warnings"] = ", ".join(codes)
    names = names if id_name is None else [id_name, *names]
    texts = chain(names, stored.artifact.model.classes, ids)
    is_ascii = all(type(text) is not str or text.isascii() for text in texts)
    content = write_csv(names, map(with_ids if ids else lines, pieces), rows.gaps, is_ascii)
    return Answer(content, "text/csv", headers)
