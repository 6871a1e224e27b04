"""Which terms the data can give a weight of their own."""

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from linserve_core.errors import Notice, notices_for, quote
from linserve_core.limits import MAX_TERMS_IN_FULL_MATRIX, check_limit
from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, Gram
from linserve_core.solvers.design import Blocks, Design
from linserve_core.solvers.objective import MAX_WEIGHTS_FOR_HESSIAN

# The relative rounding error allowed in a sum of products over the rows.
_ROUNDING = 1e-13
_SURELY_INDEPENDENT = 1e-8
_LEAST_SPREAD = 0.1
_FEW_ROWS, _ROWS_PER_TERM = 2_000, 4


def varying_terms(design: Design) -> Mask:
    """The intercept, and every term but those of constant columns."""
    encoder = design.encoder
    single_level = {c.name for c in encoder.categories if len(c.shares) == 1}
    varies = np.array([term.column not in single_level for term in encoder.terms], dtype=bool)
    return np.concatenate([[True], varies & (encoder.multipliers != 0)])


def estimable_terms(design: Design) -> tuple[Mask, list[Notice]]:
    """For a fit with no penalty. As in R, of two terms that say the same, the later one goes."""
    check_full_matrix(design, "an unpenalised fit")
    first_levels = np.array([False] + [term.is_first_level for term in design.encoder.terms])
    candidates = varying_terms(design) & ~first_levels
    free = _independent_terms(design, candidates)
    return free, _collinear(design, candidates & ~free, "so its coefficient is held at 0")


def redundant_numbers(design: Design) -> list[Notice]:
    """A penalty copes with collinear numbers, but the reader of the coefficients should know."""
    count = 1 + len(design.encoder.numbers)
    if count > min(design.n_rows, MAX_WEIGHTS_FOR_HESSIAN):
        return []
    candidates = varying_terms(design)[:count]
    redundant = candidates & ~_independent_terms(design, candidates)
    return _collinear(design, redundant, "so they share one effect among their coefficients")


def check_full_matrix(design: Design, what: str) -> None:
    check_limit(
        len(design.encoder.terms),
        MAX_TERMS_IN_FULL_MATRIX,
        f"terms (numbers and levels) for {what}",
        "Use logistic or softmax with `l2` above 0, or fewer columns.",
    )


def _independent_terms(design: Design, candidates: Mask) -> Mask:
    """Terms that are independent in typical rows are so in all, which mostly spares a pass."""
    size, few = len(candidates), _FEW_ROWS + _ROWS_PER_TERM * len(candidates)

    def products(blocks: Iterable[Block]) -> Floats:
        gram = Gram(size)
        for block in blocks:
            is_whole = size == design.width
            gram.add(block if is_whole else Block(block.dense[:, :size], None, block.classes, None))
        return gram.total()

    sample = design.rows.sample
    if len(design.rows) > _ROWS_PER_TERM * few and len(sample) >= few and not design.earlier:
        some = np.arange(0, len(sample), len(sample) // few)
        gram = products(Blocks(design.encoder, sample.subset(some)))
        numbers = slice(1, 1 + len(design.encoder.numbers))
        # Beside a far row that these lack, what tells two columns apart may be lost in rounding.
        is_typical = (gram.diagonal()[numbers] > _LEAST_SPREAD * len(some))[
            candidates[numbers]
        ].all()
        if is_typical and (_independent(gram, candidates, len(some)) == candidates).all():
            return candidates
    of_earlier = design.earlier.products()[:size, :size] if design.earlier else 0
    return _independent(design.sum_in_turn(products) + of_earlier, candidates, design.n_rows)


def _independent(gram: Floats, candidates: Mask, n_rows: int) -> Mask:
    """Cholesky in the terms' own order, passing over each one that leaves no pivot."""
    independent = np.zeros_like(candidates)
    factor = np.zeros((len(gram), min(len(gram), n_rows)))
    rank, least_share = 0, 1.0
    for term in np.flatnonzero(candidates).tolist():
        if rank == n_rows:
            break
        column = gram[term, term:] - factor[term:, :rank] @ factor[term, :rank]
        # A small pivot magnifies the rounding in all the later ones.
        is_sure = column[0] * least_share > _SURELY_INDEPENDENT * gram[term, term]
        if is_sure or column[0] > _pivot_error(gram, factor[:, :rank], independent, term):
            factor[term:, rank] = column / np.sqrt(column[0])
            independent[term] = True
            least_share = min(least_share, column[0] / gram[term, term])
            rank += 1
    return independent


def _pivot_error(gram: Floats, factor: Floats, earlier: Mask, term: int) -> float:
    """Rounding grows with the size of the combination that has to cancel."""
    multiples = linalg.solve_triangular(factor[earlier], factor[term], lower=True, trans="T")
    lengths = np.sqrt(gram.diagonal())
    return float(_ROUNDING * (lengths[term] + np.abs(multiples) @ lengths[earlier]) ** 2)


def _collinear(design: Design, redundant: Mask, consequence: str) -> list[Notice]:
    terms = [design.encoder.terms[index - 1] for index in np.flatnonzero(redundant)]
    names: dict[str, list[str]] = {}
    for term in terms:
        names.setdefault(term.column, []).append(term.name)

    def message(column: str) -> str:
        others = len(names[column]) - 1
        return (
            f"{quote(names[column][0])} is, to within rounding, a combination of other columns, "
            f"{consequence}."
            + (f" The same holds for {others} more of this column's terms." if others else "")
        )

    return notices_for("collinear", list(names), message)
