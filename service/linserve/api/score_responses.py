"""Scores as JSON or CSV, written straight from the arrays."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from fastapi import Request, Response

from linserve.api.csv_output import write_csv
from linserve.api.headers import header
from linserve.readers.cells import Value
from linserve.registry.store import Stored
from linserve.schema.apply import InputRows
from linserve.schema.numbers import MARK_NAMES
from linserve.use_cases.predict import Reasons
from linserve.use_cases.predictor import Scores
from linserve_core.data.labels import label_text
from linserve_core.limits import MAX_CONTRIBUTIONS, check_limit
from linserve_core.records import Floats, Indices, Label

_EXPLANATION_KEYS = ["prediction", "class", "probability", "score", "baseline"]


def wants_csv(request: Request) -> bool:
    """Whether the Accept header puts CSV above JSON, or first where they are equal."""
    return _prefers_csv(header(request.scope, b"accept"))


@lru_cache(maxsize=32)
def _prefers_csv(accept: str) -> bool:
    qualities = {}
    for entry in accept.lower().replace(" ", "").split(","):
        media_type, *parameters = entry.split(";")
        quality = next((p.removeprefix("q=") for p in parameters if p.startswith("q=")), "1")
        if media_type in ("text/csv", "application/json") and quality.strip("0."):
            # A quality is 1 or a decimal below it, so its digits sort as its value does.
            qualities[media_type] = quality.rstrip("0").rstrip(".")
    return max(qualities, key=qualities.__getitem__, default="") == "text/csv"


def scores_response(
    key: str | None, stored: Stored, scores: Scores, as_csv: bool, top: int | None = None
) -> Response:
    """Predictions or projections. JSON has the numbers under `key`, or without one, omits them."""
    classes, rows = stored.artifact.model.classes, scores.rows
    fields: dict[str, Any] = {}
    if scores.predicted is not None:
        fields["predictions"] = labels = _labels(stored, scores.predicted)
        likeliest = _likeliest(classes, scores.values, top) if top else []
        if as_csv:
            ranks = [[own["class"] for own in rank] for rank in zip(*likeliest, strict=True)]
            names = ["prediction", *(f"top_{rank}" for rank in range(1, len(ranks) + 1))]
            names += [f"probability_{label_text(label)}" for label in classes]
            return _csv(stored, rows, names, [labels, *ranks], scores.values)
        if top:
            fields["top"] = likeliest
        if key:
            fields["classes"] = classes
    elif as_csv:
        names = [f"discriminant_{index + 1}" for index in range(scores.values.shape[1])]
        return _csv(stored, rows, names, [], scores.values)
    return _json(stored, rows, fields | ({key: scores.values} if key else {}))


def reasons_response(stored: Stored, reasons: Reasons, as_csv: bool) -> Response:
    """Explanations as JSON, with each row's largest contribution first, or as CSV."""
    parts = reasons.contributions
    texts = [_labels(stored, reasons.predicted), _labels(stored, reasons.explained)]
    order = np.argsort(-np.abs(parts.values), axis=1, kind="stable")
    largest_first = np.take_along_axis(parts.values, order, axis=1)
    # Added in the order shown, so that a reader's sum agrees to the last digit.
    scores = parts.baselines + largest_first.cumsum(axis=1)[:, -1]
    figures = np.column_stack([reasons.probabilities, scores, parts.baselines])
    if as_csv:
        names = [*_EXPLANATION_KEYS, *(f"contribution_{column}" for column in parts.columns)]
        return _csv(stored, reasons.rows, names, texts, np.hstack([figures, parts.values]))

    def reason(column: str, row: int, contribution: float) -> dict[str, Any]:
        own = {"column": column, "value": reasons.cells[column][row], "contribution": contribution}
        if words := reasons.words.get(column):
            own["words"] = [{"word": word, "contribution": size} for word, size in words[row]]
        return own

    explanations = [
        dict(zip(_EXPLANATION_KEYS, [prediction, label, *numbers], strict=True))
        | {
            "contributions": [
                reason(parts.columns[index], row, value)
                for index, value in zip(indices.tolist(), values.tolist(), strict=True)
            ]
        }
        for row, prediction, label, numbers, indices, values in zip(
            range(len(order)), *texts, figures.tolist(), order, largest_first, strict=True
        )
    ]
    return _json(stored, reasons.rows, {"explanations": explanations})


def _likeliest(classes: list[Label], probabilities: Floats, top: int) -> list[list[dict[str, Any]]]:
    check_limit(
        len(probabilities) * min(top, len(classes)),
        MAX_CONTRIBUTIONS,
        "classes to list (rows × `top`)",
        "Send fewer rows.",
    )
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :top]
    rows = zip(order.tolist(), np.take_along_axis(probabilities, order, 1).tolist(), strict=True)
    return [
        [{"class": classes[i], "probability": p} for i, p in zip(*row, strict=True)] for row in rows
    ]


def _labels(stored: Stored, indices: Indices) -> list[Label]:
    classes = stored.artifact.model.classes
    return [classes[index] for index in indices.tolist()]


def _json(stored: Stored, rows: InputRows, fields: dict[str, Any]) -> Response:
    body: dict[str, Any] = {"model": stored.identity.model, "version": stored.identity.version}
    if rows.ids:
        body["ids"] = rows.ids[1]
    body |= fields
    body["warnings"] = [notice.model_dump() for notice in rows.notices]
    if rows.reading and rows.reading.format != "json":
        body["input"] = rows.reading.model_dump()
    content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, headers=_read_as(rows), media_type="application/json")


def _read_as(rows: InputRows) -> dict[str, str] | None:
    """For a caller who sends rows in batches, to see that all were read alike."""
    if rows.reading is None:
        return None
    mark, encoding = rows.reading.decimal, rows.reading.encoding
    found = {"Linserve-Decimal": mark and MARK_NAMES[mark], "Linserve-Encoding": encoding}
    return {name: value for name, value in found.items() if value}


def _csv(
    stored: Stored,
    rows: InputRows,
    names: list[str],
    texts: Sequence[Sequence[Value]],
    numbers: Floats,
) -> Response:
    if rows.ids:
        names, texts = [rows.ids[0], *names], [rows.ids[1], *texts]
    # CSV has no room for these, so they travel as headers.
    headers = {"Linserve-Version": str(stored.identity.version)} | (_read_as(rows) or {})
    if codes := dict.fromkeys(notice.code for notice in rows.notices):
        headers["Linserve-Warnings"] = ", ".join(codes)
    # With no ID to join on, the lines must stay level with the rows that were sent.
    gaps = None if rows.ids else rows.gaps
    return Response(write_csv(names, texts, numbers, gaps), headers=headers, media_type="text/csv")
