"""From linear scores to probabilities, without overflow at any score."""

from typing import Literal

import numpy as np

from linserve_core.records import Floats

Link = Literal["sigmoid", "softmax", "one_vs_rest"]


def log_sigmoid(scores: Floats) -> Floats:
    result: Floats = np.minimum(scores, 0) - np.log1p(np.exp(-np.abs(scores)))
    return result


def log_softmax(scores: Floats) -> Floats:
    shifted: Floats = scores - scores.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def probabilities(scores: Floats, link: Link) -> Floats:
    if link == "sigmoid":
        # Each side is worked out on its own, since 1 − p would round a small probability to 0.
        scores = np.hstack([np.zeros_like(scores), scores])
    elif link == "one_vs_rest":
        scores = log_sigmoid(scores)
    odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
