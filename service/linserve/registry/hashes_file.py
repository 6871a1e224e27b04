"""The stored form of what a version keeps to know its training rows again."""

from linserve.registry.artifact import Artifact
from linserve.registry.trained import Kept, KeptFiles
from linserve_core.evaluation.row_hashes import BYTES_PER_ROW, LearntRows
from linserve_core.features.columns import Features
from linserve_core.features.encoder import Encoder
from linserve_core.records import Mask

HASH_FILES: tuple[Kept, ...] = "row_hashes", "hash_encoder"
MOST_ROWS_HASHED = 10_000_000


def dump_hashes(learnt: LearntRows | None, own: Encoder) -> KeptFiles:
    if learnt is None or len(learnt.hashes) > MOST_ROWS_HASHED:
        return {}
    encoder = None if learnt.encoder is own else learnt.encoder.model_dump_json().encode()
    return {"row_hashes": learnt.hashes.tobytes(), "hash_encoder": encoder}


def load_hashes(kept: KeptFiles, artifact: Artifact) -> LearntRows | None:
    """None if there are none, or they are damaged."""
    hashes, encoder = kept.get("row_hashes"), kept.get("hash_encoder")
    if hashes is None or len(hashes) != BYTES_PER_ROW * artifact.n_rows:
        return None
    try:
        hashed_by = Encoder.model_validate_json(encoder) if encoder else artifact.model.encoder
    except ValueError:
        return None
    return LearntRows.from_bytes(hashed_by, hashes)


def seen_rows(learnt: LearntRows | None, artifact: Artifact, features: Features) -> Mask | None:
    """None if that can't be told."""
    had_copies = any(w.code == "repeated_rows" and w.column is None for w in artifact.warnings)
    return learnt.recognise(features, had_copies=had_copies) if learnt else None
