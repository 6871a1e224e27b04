"""The prefilled requests of the OpenAPI page. They are meant to be run from top to bottom."""

from typing import Any

# The last example deletes it, so it must not be a name that anyone would choose.
MODEL_NAME = "docs-example"

# Watermelon data set 3.0α, from Zhou Zhihua, Machine Learning (2016).
_RIPE = [(0.697, 0.46), (0.774, 0.376), (0.634, 0.264), (0.608, 0.318), (0.556, 0.215)]
_RIPE += [(0.403, 0.237), (0.481, 0.149), (0.437, 0.211)]
_UNRIPE = [(0.666, 0.091), (0.243, 0.267), (0.245, 0.057), (0.343, 0.099), (0.639, 0.161)]
_UNRIPE += [(0.657, 0.198), (0.36, 0.37), (0.593, 0.042), (0.719, 0.103)]

# Made up, to be scored, and to be learnt later.
_NEW = [(0.7, 0.4, "yes"), (0.3, 0.1, "no"), (0.52, 0.3, "yes"), (0.62, 0.12, "no")]
_NEW += [(0.45, 0.18, "yes"), (0.5, 0.28, "no"), (0.68, 0.25, "yes"), (0.4, 0.08, "no")]
_NEW += [(0.58, 0.35, "yes"), (0.71, 0.22, "no"), (0.38, 0.33, "yes"), (0.28, 0.2, "no")]
_LATER = [(0.65, 0.33, "yes"), (0.35, 0.12, "no"), (0.5, 0.24, "yes"), (0.6, 0.15, "no")]


def _table(rows: list[Any], first: int, width: int = 4) -> dict[str, Any]:
    numbered = [[f"melon-{number}", *row][:width] for number, row in enumerate(rows, first)]
    return {"columns": ["id", "density", "sugar", "ripe"][:width], "rows": numbered}


_MELONS = _table([(*row, "yes") for row in _RIPE] + [(*row, "no") for row in _UNRIPE], 1)

# LDA, because it is the one kind that every route accepts.
TRAIN = {"target": "ripe", "kind": "lda"} | _MELONS
COMPARE = {"target": "ripe", "candidates": [{"kind": "logistic"}, {"kind": "lda"}]} | _MELONS
UPDATE = _table(_LATER, 51)
SCORE, METRICS = _table(_NEW, 101, width=3), _table(_NEW, 101)
OUTCOMES = {"columns": ["id", "ripe"], "rows": [[row[0], row[-1]] for row in METRICS["rows"]]}
LOG = {"days": 30}
LIVE = {"version": 1}
INFER = {"inputs": [{"name": "input", "datatype": "FP64", "shape": [1, 2], "data": [0.7, 0.4]}]}
