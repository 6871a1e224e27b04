"""The stored form of how a version's evaluated rows were scored: numpy's .npz, without pickles."""

from typing import Any

import numpy as np

from linserve.registry.arrays_file import dump_arrays, load_arrays
from linserve_core.incremental.evidence import Evidence
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.model import Model


def dump_evidence(evidence: Evidence) -> bytes:
    """The outcomes as stored, so that an update can add its batch to their metrics.

    Changing a name or a meaning here changes the format: see docs/storage.md.
    """
    outcomes = evidence.subsampled().outcomes
    arrays: dict[str, Any] = {
        "n_rows": evidence.n_rows,
        "evaluated_on": outcomes.evaluated_on,
        "probabilities": outcomes.probabilities,
        "classes": np.array([outcomes.actual, outcomes.predicted], dtype=np.int16),
        "fold_sizes": np.array(outcomes.fold_sizes, dtype=np.int64),
        "weights": outcomes.given_weights,
        "groups": outcomes.groups,
    }
    return dump_arrays({k: own for k, own in arrays.items() if own is not None})


def load_evidence(dump: bytes | None, model: Model) -> Evidence | None:
    """The outcomes that a version kept; None if there are none, or they are damaged."""
    try:
        arrays = load_arrays(dump or b"")
        actual, predicted = arrays["classes"].astype(np.intp)
        outcomes = Outcomes(
            evaluated_on=arrays["evaluated_on"].item(),
            classes=model.classes,
            positive=model.positive,
            probabilities=arrays["probabilities"],
            predicted=predicted,
            actual=actual,
            rows=np.arange(len(actual)),
            given_weights=arrays.get("weights"),
            groups=arrays.get("groups"),
            fold_sizes=arrays["fold_sizes"].tolist(),
        )
        return Evidence(outcomes, int(arrays["n_rows"]))
    except (LookupError, ValueError):
        return None
