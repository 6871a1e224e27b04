"""The stored form of what a version keeps to know its training rows again."""

from linserve.registry.artifact import Artifact
from linserve.registry.trained import Kept, KeptFiles
from linserve_core.analysis.row_hashes import BYTES_PER_ROW, LearntRows
from linserve_core.features.encoder import Encoder

HASH_FILES: tuple[Kept, ...] = "row_hashes", "hash_encoder"
MOST_ROWS_HASHED = 10_000_000


def dump_hashes(learnt: LearntRows | None, own: Encoder) -> KeptFiles:
    """The hashes as stored, with their encoder unless it is the version's `own`."""
    if learnt is None or len(learnt.hashes) > MOST_ROWS_HASHED:
        return {}
    encoder = None
    if learnt.encoder is not own:
        encoder = _naming_no_pooled_level(learnt.encoder).model_dump_json().encode()
    return {"row_hashes": learnt.hashes.tobytes(), "hash_encoder": encoder}


def load_hashes(kept: KeptFiles, artifact: Artifact) -> LearntRows | None:
    """The rows that a version has learnt; None if it kept no hashes, or they are damaged."""
    hashes, encoder = kept.get("row_hashes"), kept.get("hash_encoder")
    if not hashes or len(hashes) % BYTES_PER_ROW or len(hashes) > BYTES_PER_ROW * artifact.n_rows:
        return None
    try:
        hashed_by = Encoder.model_validate_json(encoder) if encoder else artifact.model.encoder
    except ValueError:
        return None
    return LearntRows.from_bytes(hashed_by, hashes)


def _naming_no_pooled_level(encoder: Encoder) -> Encoder:
    """It hashes the rows that were learnt as before, since none of them had an unseen level."""
    categories = [
        c.model_dump() | {"pooled": [], "pools_the_rest": c.has_other} for c in encoder.categories
    ]
    return Encoder.model_validate({"numbers": encoder.numbers, "categories": categories})
