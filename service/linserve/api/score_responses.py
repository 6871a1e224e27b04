"""Scores as JSON or CSV, written straight from the arrays."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from fastapi import Response

from linserve.api.csv_output import write_csv
from linserve.readers.cells import Value
from linserve.registry.store import Stored
from linserve.schema.decimal_marks import MARK_NAMES
from linserve.use_cases.predict import Posted, Reasons, Scores
from linserve_core.data.labels import label_text
from linserve_core.records import Floats, Indices, Label

_EXPLANATION_KEYS = ["prediction", "class", "probability", "score", "baseline"]


@lru_cache(maxsize=32)
def wants_csv(accept: str) -> bool:
    """Whether the Accept header puts CSV above JSON, or first where they are equal."""
    qualities = {}
    for entry in accept.lower().replace(" ", "").split(","):
        media_type, *parameters = entry.split(";")
        quality = next((p.removeprefix("q=") for p in parameters if p.startswith("q=")), "1")
        if media_type in ("text/csv", "application/json") and quality.strip("0."):
            # A quality is 1 or a decimal below it, so its digits sort as its value does.
            qualities[media_type] = quality.rstrip("0").rstrip(".")
    return max(qualities, key=qualities.__getitem__, default="") == "text/csv"


def scores_response(key: str | None, stored: Stored, scores: Scores, as_csv: bool) -> Response:
    """`key` is the name under which JSON gives the probabilities or projections, if it does."""
    classes = stored.artifact.model.classes
    predictions = None if scores.predicted is None else _labels(stored, scores.predicted)
    if as_csv and predictions is None:
        header = [f"discriminant_{index + 1}" for index in range(scores.values.shape[1])]
        return _csv(stored, scores.posted, header, [], scores.values)
    if as_csv and predictions is not None:
        header = ["prediction", *(f"probability_{label_text(label)}" for label in classes)]
        return _csv(stored, scores.posted, header, [predictions], scores.values)
    fields: dict[str, Any] = {}
    if predictions is not None:
        fields = {"predictions": predictions} | ({"classes": classes} if key else {})
    return _json(stored, scores.posted, fields | ({key: scores.values} if key else {}))


def reasons_response(stored: Stored, reasons: Reasons, as_csv: bool) -> Response:
    parts = reasons.contributions
    texts = [_labels(stored, reasons.predicted), _labels(stored, reasons.explained)]
    order = np.argsort(-np.abs(parts.values), axis=1, kind="stable")
    largest_first = np.take_along_axis(parts.values, order, axis=1)
    # Added in the order shown, so that a reader's sum agrees to the last digit.
    scores = parts.baselines + largest_first.cumsum(axis=1)[:, -1]
    figures = np.column_stack([reasons.probabilities, scores, parts.baselines])
    if as_csv:
        header = [*_EXPLANATION_KEYS, *(f"contribution_{column}" for column in parts.columns)]
        return _csv(stored, reasons.posted, header, texts, np.hstack([figures, parts.values]))
    explanations = [
        dict(zip(_EXPLANATION_KEYS, [prediction, label, *numbers], strict=True))
        | {
            "contributions": [
                {"column": parts.columns[index], "contribution": value}
                for index, value in zip(indices.tolist(), values.tolist(), strict=True)
            ]
        }
        for prediction, label, numbers, indices, values in zip(
            *texts,
            figures.tolist(),
            order,
            largest_first,
            strict=True,
        )
    ]
    return _json(stored, reasons.posted, {"explanations": explanations})


def _labels(stored: Stored, indices: Indices) -> list[Label]:
    classes = stored.artifact.model.classes
    return [classes[index] for index in indices.tolist()]


def _json(stored: Stored, posted: Posted, fields: dict[str, Any]) -> Response:
    body: dict[str, Any] = {"model": stored.identity.model, "version": stored.identity.version}
    if posted.ids:
        body["ids"] = posted.ids[1]
    body |= fields
    body["warnings"] = [notice.model_dump() for notice in posted.notices]
    if posted.reading and posted.reading.format != "json":
        body["input"] = posted.reading.model_dump()
    content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, headers=_read_as(posted), media_type="application/json")


def _read_as(posted: Posted) -> dict[str, str] | None:
    """For a caller who sends rows in batches, to see that all were read alike."""
    if posted.reading is None:
        return None
    mark, encoding = posted.reading.decimal, posted.reading.encoding
    found = {"Linserve-Decimal": mark and MARK_NAMES[mark], "Linserve-Encoding": encoding}
    return {name: value for name, value in found.items() if value}


def _csv(
    stored: Stored,
    posted: Posted,
    header: list[str],
    texts: Sequence[Sequence[Value]],
    numbers: Floats,
) -> Response:
    if posted.ids:
        header, texts = [posted.ids[0], *header], [posted.ids[1], *texts]
    # CSV has no room for these, so they travel as headers.
    headers = {"Linserve-Version": str(stored.identity.version)} | (_read_as(posted) or {})
    if codes := dict.fromkeys(notice.code for notice in posted.notices):
        headers["Linserve-Warnings"] = ", ".join(codes)
    # With no ID to join on, the lines must stay level with the rows that were sent.
    gaps = None if posted.ids else posted.gaps
    return Response(write_csv(header, texts, numbers, gaps), headers=headers, media_type="text/csv")
