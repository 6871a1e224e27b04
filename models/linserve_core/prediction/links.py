"""From linear scores to probabilities, without overflow at any score."""

from typing import Literal

import numpy as np

from linserve_core.records import Floats

Link = Literal["sigmoid", "softmax", "one_vs_rest"]

_BOTH_SIDES = np.array([-1.0, 1.0])


def plain_link(n_classes: int) -> Link:
    """That of one fit to all the classes."""
    return "sigmoid" if n_classes == 2 else "softmax"


def log_sigmoid(scores: Floats) -> Floats:
    return np.minimum(scores, 0) - np.log1p(np.exp(-np.abs(scores)))


def log_softmax(scores: Floats) -> Floats:
    shifted: Floats = scores - scores.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def class_log_odds(scores: Floats, link: Link) -> Floats:
    """Rows × classes: each class against the rest, exact where its probability rounds to 1."""
    if link == "sigmoid":
        return np.hstack([-scores, scores])
    logs = log_softmax(scores if link == "softmax" else log_sigmoid(scores))
    likeliest = np.arange(len(logs)), logs.argmax(axis=1)
    others = logs.copy()
    others[likeliest] = -np.inf
    log_rest = np.log1p(-np.exp(others))
    log_rest[likeliest] = np.logaddexp.reduce(others, axis=1)
    return logs - log_rest


def probabilities(scores: Floats, link: Link) -> Floats:
    if link == "sigmoid":
        # Each side is worked out on its own, since 1 − p would round a small probability to 0.
        sides: Floats = np.exp(np.minimum(scores * _BOTH_SIDES, 0))
        sides /= sides + sides[:, ::-1]
        return sides
    if link == "one_vs_rest":
        scores = log_sigmoid(scores)
    odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
