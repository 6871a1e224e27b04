"""Propensity-score matching of posted rows."""

import numpy as np

from linserve.readers.cells import Value
from linserve.readers.numerals import Form
from linserve.readers.spelling import header_key
from linserve.readers.table import DecimalMark, Reading, Table, find_column
from linserve.registry.store import Stored
from linserve.requests import MatchOptions, Upload, read_upload
from linserve.schema.levels import learn_category
from linserve.schema.numbers import read_numbers
from linserve.use_cases.evaluate import LabelledBatch, labelled_rows
from linserve_core.analysis.propensity import (
    Balance,
    Pairs,
    TreatmentEffect,
    balance,
    effect,
    nearest_pairs,
)
from linserve_core.data.columns import BLANK_LEVEL
from linserve_core.errors import LinserveError, Notice, counted, quote, quote_some
from linserve_core.options import refuse_option
from linserve_core.records import Floats, Label, Record

_BALANCED = 0.1


class Pair(Record):
    """A treated row and its control."""

    treated: int
    """The treated row's index among the rows sent, from 0."""
    control: int
    """The control's."""
    treated_score: float
    """The treated row's probability of being treated."""
    control_score: float
    """The control's."""
    ids: list[Value] | None
    """The two rows' cells in the ID column; null if the rows have none."""


class Match(Record):
    """Treated rows paired with untreated ones of much the same score."""

    model: str
    """The model's name."""
    version: int
    """The version that scored the rows."""
    treated_class: Label
    """The label of the treated rows, which is the version's `positive`."""
    n_treated: int
    """How many rows are treated, paired or not."""
    n_controls: int
    """How many are not."""
    pairs: list[Pair]
    """In the order in which they were made: the highest treated score first."""
    balance: list[Balance]
    """For each number and each level of the feature columns."""
    effect: TreatmentEffect | None
    """Null without an `outcome`."""
    warnings: list[Notice]
    """What weakens the result."""
    input: Reading
    """How the posted rows were read."""


def match(stored: Stored, upload: Upload[MatchOptions]) -> Match:
    """Pairs treated rows with controls by score, and reports the balance and any effect."""
    artifact = stored.artifact
    model, features = artifact.model, artifact.layout.features
    if model.positive is None:
        raise LinserveError(
            "not_two_classes",
            f"Matching needs a two-class model of who was treated. This has {len(model.classes)}.",
        )
    options, table = read_upload(upload, artifact.layout.expected)
    outcome = _outcome_header(options, table, features, artifact.layout.target)
    rows = labelled_rows(artifact, table, options.target, None, options.decimal)
    is_treated = rows.dataset.labels.codes == model.positive_index
    if is_treated.all() or not is_treated.any():
        raise LinserveError("one_class", "Matching needs both treated and untreated rows.")

    scores = model.predict_proba(rows.dataset.features)[:, model.positive_index]
    pairs = nearest_pairs(scores, is_treated, options.caliper)
    levels = {category.name: category.levels for category in model.encoder.categories}
    index = {name: index for index, name in enumerate(features)}
    balances = sorted(
        balance(rows.dataset.features, is_treated, pairs, levels), key=lambda own: index[own.column]
    )
    found = effect(*_outcomes(rows.table, outcome, options.decimal), pairs) if outcome else None
    ids = artifact.reader.ids(rows.table, options.id_column)
    n_treated = int(is_treated.sum())
    return Match(
        model=stored.identity.model,
        version=stored.identity.version,
        treated_class=model.positive,
        n_treated=n_treated,
        n_controls=len(is_treated) - n_treated,
        pairs=_listed(rows, pairs, scores, ids[1] if ids else None),
        balance=balances,
        effect=found,
        warnings=rows.rows.notices + _caveats(n_treated, len(pairs.treated), balances, found),
        input=rows.rows.reading,
    )


def _outcome_header(
    options: MatchOptions, table: Table, features: list[str], target: str | None
) -> str | None:
    if options.outcome is None:
        return None
    name, key = quote(options.outcome), header_key(options.outcome)
    if key in map(header_key, features):
        refuse_option(
            f"The `outcome`, {name}, is one of the model's features, so matching would hide its "
            "difference. Train with it in `ignore`."
        )
    if key == header_key(options.target or target or ""):
        refuse_option(f"{name} says who was treated, so it can't be the `outcome`.")
    return find_column(table, options.outcome, "`outcome` names")


def _outcomes(table: Table, header: str, decimal: DecimalMark | None) -> tuple[str, Floats]:
    """Numbers, or two words, of which the last in order counts as 1."""
    cells = table.column(header)
    if not (is_word := cells.numerals.forms == Form.WORD).any():
        return header, read_numbers(table, [header], decimal, learnt={}).matrix[:, 0]
    category, _ = learn_category(header, cells, verbatim=False)
    is_filled = cells.numerals.forms[cells.numerals.codes] > Form.MISSING
    levels = sorted(
        {category.levels[code] for code in np.unique(category.codes[is_filled])} - {BLANK_LEVEL},
        key=str.casefold,
    )
    if len(levels) == 1:
        refuse_option(f"The `outcome`, {quote(header)}, is the same in every row.")
    if len(levels) != 2 or cells.numerals.is_number.any():
        fault = "is not a number. An `outcome` holds numbers, or two words such as yes and no."
        table.refuse("invalid_number", header, cells.numerals.first_row(is_word), fault)
    is_last = category.codes == list(category.levels).index(levels[1])
    return f"{header}={levels[1]}", np.where(is_filled, is_last, np.nan)


def _listed(
    rows: LabelledBatch, pairs: Pairs, scores: Floats, ids: list[Value] | None
) -> list[Pair]:
    indices, own = (rows.table.row_numbers - 1).tolist(), scores.tolist()
    return [
        Pair(
            treated=indices[treated],
            control=indices[control],
            treated_score=own[treated],
            control_score=own[control],
            ids=ids and [ids[treated], ids[control]],
        )
        for treated, control in zip(pairs.treated.tolist(), pairs.controls.tolist(), strict=True)
    ]


def _caveats(
    n_treated: int, n_pairs: int, balances: list[Balance], found: TreatmentEffect | None
) -> list[Notice]:
    notices = []
    if n_pairs < n_treated:
        message = (
            f"{n_treated - n_pairs:,} of the {n_treated:,} treated rows found no control, so the "
            "result describes only the others."
        )
        notices.append(Notice(code="unmatched_rows", message=message))
    if apart := [own.term for own in balances if abs(own.after.smd or 0) > _BALANCED]:
        message = (
            f"After matching, the groups still differ by over {_BALANCED} standard deviations in "
            f"{quote_some(apart)}, which may account for a difference in outcome. Try a `caliper`."
        )
        notices.append(Notice(code="still_unbalanced", message=message))
    if found and found.n_pairs < n_pairs:
        message = (
            f"A blank outcome kept {counted(n_pairs - found.n_pairs, 'pair')} from the effect."
        )
        notices.append(Notice(code="blank_values", message=message))
    return notices
