"""From a request for a federated training to a dataset that the pipeline can fit."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress

import numpy as np

from linserve.federation.dataset import FederatedDataset, FederatedParts
from linserve.federation.members import FEWEST_SITES, Membership
from linserve.federation.messages import MOST_FOLDS, Job, Schema
from linserve.federation.rounds import Rounds, running
from linserve.federation.statistics import Query
from linserve.federation.survey import Counts, Deviations, Remarks, in_parts, rough_means, summary
from linserve.readers.numerals import PERCENT, UNITS
from linserve.readers.spelling import match_headers
from linserve.readers.table import Reading
from linserve.requests import TrainOptions
from linserve.schema.infer import TrainingSet, blank_notices
from linserve.schema.layout import Column, Layout
from linserve.schema.target import required_target
from linserve.settings import Settings
from linserve_core.data.columns import BLANK_LEVEL
from linserve_core.data.partitioned import Summary, View
from linserve_core.defaults import resolve_evaluation, resolve_fit
from linserve_core.errors import LinserveError, Notice, counted, did_you_mean, notices_for, quote
from linserve_core.limits import check_probabilities
from linserve_core.options import refuse_option
from linserve_core.records import Floats

_TAKEN = {"federated", "sites", "schema", "target", "like", "promote", "folds", "holdout", "seed"}
_TAKEN |= {"kind", "l2", "l1", "standardize", "shrinkage", "priors", "class_weight"}
_TAKEN |= {"positive", "threshold", "reference"}
_ASKS_NOTHING = {"far_values": "keep", "solver": "auto"}
_FEWEST_BLANKS = 3

_BINNED = Notice(
    code="approximated",
    message="The sites counted their scores in bins, so AUC, average precision and the curves are "
    "close estimates, and another threshold's counts are exact only if it has two decimals. No row "
    "was looked at for leakage.",
)
_KEPT_TOGETHER = Notice(
    code="repeated_rows",
    message="At some site, copies of a row or rows that share an ID were kept in one fold. The fit "
    "and any standard errors take them as independent.",
)


def settled(options: TrainOptions, settings: Settings) -> TrainOptions:
    """Refuses the options that need rows, and fills in those that the version should record."""
    membership = Membership.of(settings)
    _check_options(options)
    filled = {"sites": _sites(options, membership), "far_values": "keep"}
    return resolve_evaluation(options).model_copy(update=filled)


@contextmanager
def open_federation(
    options: TrainOptions, settings: Settings
) -> Iterator[TrainingSet[FederatedDataset]]:
    """Keeps a job open at the sites until the block ends. The options are `settled`."""
    membership = Membership.of(settings)
    job = Job(
        coordinator=membership.name,
        nonce=secrets.token_hex(),
        issued_at=time.time(),
        share=options.federated or "",
        sites=options.sites or [],
        columns=_schema(options),
        n_folds=options.n_folds,
        holdout=options.holdout,
        seed=options.seed or 0,
    )
    with running(membership, job) as rounds:
        remarks, summaries = _survey(rounds, job)
        classes = job.columns.classes
        counts = np.sum([own.class_counts for own in summaries.values()], axis=0)
        if np.count_nonzero(counts) < 2:
            raise LinserveError("one_class", "All the sites' rows have the same label.")
        check_probabilities(int(counts.sum()), len(classes))
        sites = FederatedParts(rounds, job.columns)
        rows = FederatedDataset(sites, (), classes, job.n_folds, summaries, counts > 0)
        yield _described(rows, job.columns, remarks)


def _check_options(options: TrainOptions) -> None:
    for name, value in options.model_dump(exclude_none=True).items():
        is_needy = name in options.tuned or value == "if_better"
        if is_needy or not (name in _TAKEN or value in (False, [], _ASKS_NOTHING.get(name))):
            what = f"be {quote(value)}" if name in _TAKEN | _ASKS_NOTHING.keys() else "be used"
            refuse_option(
                f"`{name}` can't {what} with `federated`, where no row is seen and `schema` alone "
                "describes the columns. Leave it out."
            )
    if (options.folds or 0) > MOST_FOLDS:
        refuse_option(f"`folds` can be {MOST_FOLDS} at most with `federated`.")


def _sites(options: TrainOptions, membership: Membership) -> list[str]:
    known, shares = membership.federation.sites, membership.federation.shares
    share = shares.get(wanted := options.federated or "")
    if not (sites := options.sites or (share and share.sites)):
        refuse_option(
            f"`federated` names {quote(wanted)}, which is no share in this server's federation "
            f"file.{did_you_mean(wanted, shares)} If only the sites have it, give `sites` too."
        )
    for name in sites:
        if name not in known or not known[name].url:
            refuse_option(
                f"`sites` names {quote(name)}, which has no address in this server's federation "
                f"file.{did_you_mean(name, known.keys() - {name})}"
            )
    if len(set(sites)) < max(len(sites), FEWEST_SITES):
        refuse_option(f"`sites` must name at least {FEWEST_SITES} sites, each once.")
    return sites


def _schema(options: TrainOptions) -> Schema:
    named = required_target(options.target)
    if not (types := options.column_types):
        refuse_option(
            '`schema` is needed with `federated`, as in {"age": "number", "sex": ["f", "m"]}, with '
            "the target's classes too."
        )
    target = match_headers([named], types).get(named, named)
    (schema := Schema(types=types, target=target)).check()
    # So that a slip in the options troubles no site.
    if len(schema.classes) == 2:
        resolve_fit(options, schema.classes)
    return schema


def _survey(rounds: Rounds, job: Job) -> tuple[Floats, dict[int, Summary]]:
    """In two passes, since squares about the mean keep their digits."""
    schema, view = job.columns, View(np.ones(len(job.columns.classes), dtype=bool))
    of_folds = [Query(schema, [fold], view, Counts()) for fold in range(job.n_folds)]
    remarks, *counts = rounds.ask([of_folds[0].asking(Remarks()), *of_folds])
    pairs = zip(of_folds, counts, strict=True)
    deviations = rounds.ask([q.asking(Deviations(rough_means(schema, own))) for q, own in pairs])
    centres, sums = (
        rough_means(schema, np.sum(counts, axis=0)),
        zip(counts, deviations, strict=True),
    )
    return remarks, {fold: summary(schema, *own, centres) for fold, own in enumerate(sums)}


def _blank_counts(rows: FederatedDataset, schema: Schema) -> dict[str, int]:
    """Of the numbers that have any. Too few in any column are refused before they are summed."""
    totals = rows.column_totals()
    counts = np.round(totals.numbers.spreads.blank_shares * len(rows)).astype(int).tolist()
    of_numbers = {name: n for name, n in zip(schema.numbers, counts, strict=True) if n}
    of_levels = {name: own.n_rows.get(BLANK_LEVEL, 0) for name, own in totals.categories.items()}
    for name, count in (of_numbers | of_levels).items():
        if 0 < count < _FEWEST_BLANKS:
            cause = (
                f"{quote(name)} is blank in only {counted(int(count), 'row')} of all the sites', "
                "whose values the totals for its blanks would give away. Leave the column out of "
                "`schema`, or ask the sites to fill in or drop such rows."
            )
            raise LinserveError("invalid_rows", cause, name)
    return of_numbers


def _described(
    rows: FederatedDataset, schema: Schema, remarks: Floats
) -> TrainingSet[FederatedDataset]:
    (n_unlabelled,), (n_grouped,), n_far, of_units = in_parts(remarks, Remarks.sizes(schema))
    pairs = zip(schema.numbers, of_units.reshape(-1, len(UNITS)), strict=True)
    units = {name: _unit(name, n_sites) for name, n_sites in pairs}
    layout = Layout(
        columns=[
            Column(name=name, type="number" if name in units else "category", unit=units.get(name))
            for name in schema.features
        ],
        sent_order=schema.features,
        target=schema.target,
        id_column=None,
        reading=Reading(format="json", left_out_rows=int(n_unlabelled)),
    )
    notices = notices_for(
        "far_values",
        list(compress(schema.numbers, n_far)),
        lambda name: (
            f"At some site, a wide gap parts values of {quote(name)} from the rest, and they were "
            "learnt as they are. If they are codes for a blank, such as −999, that site should "
            "list them in its share's na_values."
        ),
    )
    if n_unlabelled:
        message = f"The sites left out {counted(int(n_unlabelled), 'row')} with no label."
        notices.append(Notice(code="unlabelled_rows", message=message, column=schema.target))
    notices += blank_notices(_blank_counts(rows, schema))
    return TrainingSet(rows, layout, [*notices, *[_KEPT_TOGETHER] * bool(n_grouped), _BINNED])


def _unit(name: str, n_sites: Floats) -> str | None:
    """A bare 12 may be another site's 12%, which is 0.12."""
    written = [unit for unit in compress(UNITS, n_sites) if unit or n_sites[PERCENT]]
    if len(written) > 1:
        listed = " and ".join(unit or "no sign" for unit in written)
        cause = f"The sites write {quote(name)} with {listed}. They must all use one unit."
        raise LinserveError("invalid_number", cause, name)
    return written[0] if written else None
