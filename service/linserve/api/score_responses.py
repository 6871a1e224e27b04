"""Scores as JSON or CSV, written straight from the arrays."""

from typing import Any

import orjson
from fastapi import Response

from linserve.registry.store import Stored
from linserve.scoring import Scores
from linserve.tables.csv_output import write_csv
from linserve_core.labels import label_text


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


def scores_response(stored: Stored, scores: Scores, key: str | None, as_csv: bool) -> Response:
    """`key` is the name under which JSON gives the probabilities or projections, if it does."""
    return _csv(stored, scores) if as_csv else _json(stored, scores, key)


def _json(stored: Stored, scores: Scores, key: str | None) -> Response:
    body: dict[str, Any] = {"model": stored.identity.model, "version": stored.identity.version}
    if scores.ids:
        body["ids"] = scores.ids[1]
    if scores.predictions is not None:
        body["predictions"] = scores.predictions
        if key:
            body["classes"] = stored.artifact.model.classes
    if key:
        body[key] = scores.values
    body["warnings"] = [notice.model_dump() for notice in scores.rows.notices]
    if scores.rows.reading.format != "json":
        body["input"] = scores.rows.reading.model_dump()
    content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, media_type="application/json")


def _csv(stored: Stored, scores: Scores) -> Response:
    header, texts = ([scores.ids[0]], [scores.ids[1]]) if scores.ids else ([], [])
    if scores.predictions is None:
        header += [f"discriminant_{place + 1}" for place in range(scores.values.shape[1])]
    else:
        classes = stored.artifact.model.classes
        header += ["prediction", *(f"probability_{label_text(label)}" for label in classes)]
        texts.append(list(scores.predictions))
    # CSV has no room for these, so they travel as headers.
    headers = {"Linserve-Version": str(stored.identity.version)}
    if codes := dict.fromkeys(notice.code for notice in scores.rows.notices):
        headers["Linserve-Warnings"] = ", ".join(codes)
    # With no ID to join on, the lines must stay level with the rows that were sent.
    gaps = None if scores.ids else scores.rows.gaps
    return Response(
        write_csv(header, texts, scores.values, gaps), headers=headers, media_type="text/csv"
    )
