"""What a fit with curves, pairs or text is given besides its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from linserve_core.data.columns import consecutive_slices
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats
from linserve_core.solvers.linear_systems import BlockInverse


@dataclass(frozen=True)
class Structure:
    """An encoder, and for each of its effects in turn, what was learnt on a sample of the rows."""

    encoder: Encoder
    penalties: list[Floats]
    """Each is a matrix, or the diagonal of one."""
    curvatures: list[Floats]
    """Of the loss on all the rows, roughly, for each score. They are laid out as the penalties."""
    start: Floats
    """Terms × scores."""

    @property
    def penalty(self) -> Any:
        """One sparse matrix, of terms × terms."""
        blocks = (own if own.ndim == 2 else sparse.diags_array(own) for own in self.penalties)
        return sparse.csr_array(sparse.block_diag(list(blocks)))

    def preconditioner(self, penalty: Any, scores: slice) -> Callable[[Floats], Floats]:
        """Solves with each effect's own block of the Hessian, for terms × these scores."""
        spans, inverses = consecutive_slices(map(len, self.penalties)), []
        for span, curvatures in zip(spans, self.curvatures, strict=True):
            own = (
                penalty[span, span].toarray() if curvatures.ndim == 3 else penalty.diagonal()[span]
            )
            inverses.append(BlockInverse(curvatures[scores] + own))
        pairs = list(zip(inverses, spans, strict=True))
        return lambda right: np.vstack([inverse(right[span]) for inverse, span in pairs])
