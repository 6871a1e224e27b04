"""Which terms the data can give a weight of their own."""

import numpy as np
from scipy import linalg

from linserve_core.errors import Notice, notices_for, quote
from linserve_core.limits import MAX_TERMS_IN_FULL_MATRIX, check_limit
from linserve_core.matrices.base import Matrix
from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, Blocks, GramSum
from linserve_core.solvers.design import Design
from linserve_core.solvers.objective import MAX_WEIGHTS_FOR_HESSIAN

# The relative rounding error allowed in a sum of products over the rows.
_ROUNDING = 1e-13
_SURELY_INDEPENDENT = 1e-8
_LEAST_SPREAD = 0.1
_FEW_ROWS, _ROWS_PER_TERM = 2_000, 4


def estimable_terms(design: Design, among: Mask | bool = True) -> tuple[Mask, list[Notice]]:
    """The terms that an unpenalised fit can estimate. As in R, of two alike the later goes."""
    check_full_matrix(design, "an unpenalised fit")
    candidates = design.encoder.unpenalised_terms() & among
    free = _independent_terms(design, np.ones(design.width, dtype=bool), candidates)
    return free, _collinear(design, candidates & ~free, "so its coefficient is held at 0")


def redundant_numbers(design: Design) -> list[Notice]:
    """Warns of collinear numbers. A penalty copes with them, but the reader should know."""
    amounts = design.encoder.has_role("intercept", "amount")
    if amounts.sum() > min(design.n_rows, MAX_WEIGHTS_FOR_HESSIAN):
        return []
    candidates = design.encoder.varying_terms() & amounts
    redundant = candidates & ~_independent_terms(design, amounts, candidates)
    return _collinear(design, redundant, "so they share one effect among their coefficients")


def check_full_matrix(design: Design, what: str) -> None:
    check_limit(
        design.width - 1,
        MAX_TERMS_IN_FULL_MATRIX,
        f"terms (numbers and levels) for {what}",
        "Use logistic or softmax with `l2` above 0, or fewer columns.",
    )


class TermProducts(GramSum):
    """Xᵀ·X of some terms."""

    terms: Mask

    def operands(self, block: Block) -> tuple[Matrix, None]:
        return block.matrix.select(self.terms), None


def _independent_terms(design: Design, summed: Mask, candidates: Mask) -> Mask:
    """Of the `candidates`, which are among the terms whose products are `summed`."""
    size, wanted, independent = int(summed.sum()), candidates[summed], candidates.copy()
    # Terms that are independent in typical rows are so in all, which mostly spares a pass.
    sample, few = design.rows.sample, _FEW_ROWS + _ROWS_PER_TERM * size
    if len(design.rows) > _ROWS_PER_TERM * few and len(sample) >= few and not design.earlier:
        some = np.arange(0, len(sample), len(sample) // few)
        gram = TermProducts(summed).of(Blocks(design.encoder, sample.subset(some)))
        # Beside a far row that these lack, what tells two columns apart may be lost in rounding.
        squares = gram.diagonal()[wanted & design.encoder.has_role("amount")[summed]]
        is_typical = (squares > _LEAST_SPREAD * len(some)).all()
        if is_typical and (_independent(gram, wanted, len(some)) == wanted).all():
            return independent
    gram = design.sum(TermProducts(summed))
    if design.earlier:
        gram += design.earlier.products()[np.ix_(summed, summed)]
    independent[summed] = _independent(gram, wanted, design.n_rows)
    return independent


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
    terms = [design.encoder.terms[index] for index in np.flatnonzero(redundant)]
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
