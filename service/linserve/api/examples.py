"""The prefilled requests of the OpenAPI page. They are meant to be run from top to bottom."""

# The last example deletes it, so it must not be a name that anyone would choose.
MODEL_NAME = "docs-example"

# Watermelon data set 3.0α, from Zhou Zhihua, Machine Learning (2016).
_RIPE = [(0.697, 0.46), (0.774, 0.376), (0.634, 0.264), (0.608, 0.318), (0.556, 0.215)]
_RIPE += [(0.403, 0.237), (0.481, 0.149), (0.437, 0.211)]
_UNRIPE = [(0.666, 0.091), (0.243, 0.267), (0.245, 0.057), (0.343, 0.099), (0.639, 0.161)]
_UNRIPE += [(0.657, 0.198), (0.36, 0.37), (0.593, 0.042), (0.719, 0.103)]

# LDA, because it is the one kind that every route accepts.
TRAIN = {
    "target": "ripe",
    "kind": "lda",
    "columns": ["density", "sugar", "ripe"],
    "rows": [[*row, "yes"] for row in _RIPE] + [[*row, "no"] for row in _UNRIPE],
}
COMPARE = {key: value for key, value in TRAIN.items() if key != "kind"} | {
    "candidates": [{"kind": "logistic"}, {"kind": "lda"}]
}
LIVE = {"version": 1}
INFER = {"inputs": [{"name": "input", "datatype": "FP64", "shape": [1, 2], "data": [0.7, 0.4]}]}
SCORE = {"rows": [{"density": 0.7, "sugar": 0.4}, {"density": 0.3, "sugar": 0.1}]}
METRICS = {
    "rows": [
        {"density": 0.7, "sugar": 0.4, "ripe": "yes"},
        {"density": 0.3, "sugar": 0.1, "ripe": "no"},
    ]
}
LOG = {"days": 30}
OUTCOMES = {"rows": [{"id": "melon-1", "ripe": "yes"}, {"id": "melon-2", "ripe": "no"}]}
