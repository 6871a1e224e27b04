"""Trying several option sets on the same folds of one table. Nothing is stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, get_args

import orjson

from linserve.readers.options import Expected, FeatureOptions
from linserve.readers.table import Table
from linserve.requests import CandidateOptions, CompareOptions, Upload, open_upload
from linserve.schema.column_typing.overrides import Inherited
from linserve.schema.infer import TrainingSet, training_set, with_own_headers
from linserve.schema.segments import segmented
from linserve.use_cases.comparison import Candidate, Comparison, NestedTest, verdict
from linserve.use_cases.train import plan_validation, warn_of_majority_positive
from linserve_core.analysis.leakage import find_leakage
from linserve_core.analysis.likelihood_ratio import nested_test
from linserve_core.analysis.points import Points, sample_points
from linserve_core.data.grouping import keep_together
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.defaults import OF_STRUCTURE, resolve_evaluation, resolve_fit
from linserve_core.errors import LinserveError, Notice, quote
from linserve_core.features.far_values import treat_far_values
from linserve_core.metrics.paired_tests import Evaluation, difference, ranked
from linserve_core.metrics.results import Segment
from linserve_core.model import Model
from linserve_core.options import Criterion, parse_options, refuse_option, refuse_unknown_options
from linserve_core.pipeline import run_pipeline
from linserve_core.records import Label
from linserve_core.selection.named_columns import check_references
from linserve_core.selection.tuning import check_tunable
from linserve_core.selection.validation import Validation
from linserve_core.solvers.solution import Fit

# These settle which rows are judged and how they count, so candidates can't differ in them.
_SHARED = CompareOptions.model_fields.keys() - CandidateOptions.model_fields | {
    "classes",
    "positive",
    "seed",
}
_LONGEST_NAME = 200

Draw = Callable[[dict[str, Model], Points], str]


@dataclass(frozen=True)
class _Entry:
    name: str
    options: CompareOptions


@dataclass(frozen=True)
class _Typed:
    """The table, typed by one choice of features."""

    features: dict[str, Any]
    data: TrainingSet[MemoryDataset]
    notices: list[Notice]

    @classmethod
    def of(cls, table: Table, options: CompareOptions) -> "_Typed":
        data = training_set(table, options, options.decimal, options.classes, Inherited())
        return cls(_features_of(options), data, [*find_leakage(data.dataset), *data.notices])


@dataclass(frozen=True)
class _Result:
    entry: _Entry
    evaluated: Evaluation
    seconds: float
    notices: list[Notice]
    segments: list[Segment] | None
    whole: Fit | None
    """To all the rows, if a test or a plot has a use for it."""


def compare(upload: Upload[CompareOptions], draw: Draw) -> Comparison:
    """`draw` makes the plot, if there is to be one."""
    given, read = open_upload(upload)
    table = read(given, Expected.with_target(given.target))
    del read  # It may hold the parsed rows.
    shared = resolve_evaluation(given)
    numbered = enumerate(shared.candidates or [], 1)
    stated = _named_apart([_stated(number, own, shared) for number, own in numbered])
    typed = _first_typed(table, shared, stated)
    dataset, warnings = typed.data.dataset, list[Notice]()
    if shared.folds != 0:
        dataset, warnings = keep_together(dataset, typed.data.ids)
    validation = plan_validation(dataset, shared)
    warnings += [*warn_of_majority_positive(dataset, given), *validation.notices]

    # Every refusal of an option comes before the first fit.
    classes = dataset.labels.classes
    entries = _resolved(stated, classes) if stated else _suitable(shared, classes, warnings)

    results: list[_Result] = []
    for entry in entries:
        try:
            with _blaming(entry.name):
                if typed.features != _features_of(entry.options):
                    typed = _Typed.of(table, entry.options)
                results.append(_try(entry, typed, dataset, validation))
        except LinserveError as error:
            if stated or not results:
                raise
            warnings.append(error.as_notice("kind_left_out"))

    criterion = shared.rank_by or "auc"
    common = [n for n in results[0].notices if all(n in result.notices for result in results)]
    candidates = _candidates(results, criterion, common)
    metrics, tests = results[0].evaluated.metrics, list(_nested_tests(results))
    return Comparison(
        verdict=verdict(candidates, criterion, common, tests),
        best=min(candidates, key=lambda candidate: candidate.rank).name,
        rank_by=criterion,
        evaluated_on=metrics.evaluated_on,
        n_rows=metrics.n_rows,
        folds=metrics.folds,
        classes=classes,
        positive=metrics.positive,
        candidates=candidates,
        tests=tests,
        plot=_plot(results, draw),
        input=typed.data.layout.reading,
        warnings=common + warnings,
    )


def _first_typed(table: Table, shared: CompareOptions, stated: list[_Entry]) -> _Typed:
    """By the shared options if it can be, since copies show best in all the columns."""
    try:
        return _Typed.of(table, shared)
    except LinserveError:
        if not (stated and _has_own_features(stated[0], shared)):
            raise
    with _blaming(stated[0].name):
        return _Typed.of(table, stated[0].options)


@contextmanager
def _blaming(candidate: str | int) -> Iterator[None]:
    try:
        yield
    except LinserveError as error:
        raise replace(error, cause=f"Candidate {quote(candidate)}: {error.cause}") from None


def _stated(number: int, given: dict[str, Any], shared: CompareOptions) -> _Entry:
    """A null undoes a shared option. The lists of columns add to the shared ones."""
    with _blaming(number):
        for option in sorted(_SHARED & given.keys()):
            refuse_option(f"`{option}` must be the same for all. Give it beside `candidates`.")
        refuse_unknown_options(
            list(given), [o for o in CandidateOptions.model_fields if o not in _SHARED]
        )
        parsed = parse_options(CandidateOptions, given, strict=True)
    own = parsed.model_dump(exclude_unset=True, exclude={"name"})
    words = [
        f"{option}={value if isinstance(value, str) else orjson.dumps(value).decode()}"
        for option, value in given.items()
        if option not in ("name", "kind")
    ]
    name = (
        parsed.name or ", ".join(filter(None, [parsed.kind, *words]))[:_LONGEST_NAME] or "default"
    )
    if parsed.ignore:
        for option in {"features", "categorical", "numeric"} - own.keys():
            if listed := getattr(shared, option):
                own[option] = [column for column in listed if column not in parsed.ignore]
    for option in ("ignore", "categorical", "numeric"):
        if getattr(parsed, option) is not None:
            own[option] = [*(getattr(shared, option) or []), *own[option]]
    return _Entry(name, shared.model_copy(update=own))


def _named_apart(entries: list[_Entry]) -> list[_Entry]:
    if len({entry.name for entry in entries}) == len(entries):
        return entries
    return [replace(entry, name=f"{entry.name} #{n}") for n, entry in enumerate(entries, 1)]


def _resolved(entries: list[_Entry], classes: list[Label]) -> list[_Entry]:
    resolved = []
    for entry in entries:
        with _blaming(entry.name):
            resolved.append(replace(entry, options=resolve_fit(entry.options, classes)))
    return resolved


def _suitable(shared: CompareOptions, classes: list[Label], warnings: list[Notice]) -> list[_Entry]:
    """The kinds that can honour the shared options. A warning is added for each of the others.

    A flexible fit comes last.
    """
    kinds = ["logistic", "lda"] if len(classes) == 2 else ["softmax", "logistic", "lda"]
    entries, refusals = [], []
    for kind in [shared.kind] if shared.kind else kinds:
        try:
            entries += _resolved([_Entry(kind, shared.model_copy(update={"kind": kind}))], classes)
        except LinserveError as error:
            refusals.append(error)
    if not entries:
        raise refusals[0]
    if shared.flexible is None:
        with suppress(LinserveError):  # It is left out in silence where other options rule it out.
            entries += _resolved(
                [_Entry("flexible", shared.model_copy(update={"flexible": True}))], classes
            )
    warnings += [error.as_notice("kind_left_out") for error in refusals]
    return entries


def _features_of(options: CompareOptions) -> dict[str, Any]:
    return options.model_dump(include={*FeatureOptions.model_fields, *OF_STRUCTURE, "interactions"})


def _has_own_features(entry: _Entry, shared: CompareOptions) -> bool:
    return _features_of(entry.options) != _features_of(shared)


def _try(entry: _Entry, typed: _Typed, dataset: MemoryDataset, validation: Validation) -> _Result:
    # The splits depend on the labels, groups and times, which every candidate shares.
    dataset = replace(dataset, features=typed.data.dataset.features)
    options = resolve_fit(with_own_headers(entry.options, typed.data.layout), dataset.classes)
    check_tunable(dataset, options)
    check_references(dataset, options)
    dataset, of_far_values = treat_far_values(dataset, options)
    trial = replace(validation, dataset=dataset).run(lambda rows: run_pipeline(rows, options).model)
    evaluated = Evaluation.of(trial.outcomes)
    metrics = segmented(evaluated.metrics, trial.outcomes)
    notices = of_far_values + typed.notices + trial.notices + metrics.warnings
    may_be_tested = options.kind != "lda" and not (options.l2 or options.l1 or options.firth)
    whole = run_pipeline(dataset, options) if may_be_tested or dataset.features.width == 2 else None
    return _Result(entry, evaluated, trial.seconds_per_fit, notices, metrics.segments, whole)


def _nested_tests(results: list[_Result]) -> Iterator[NestedTest]:
    fits = [(result.entry.name, result.whole) for result in results if result.whole]
    for (smaller, small), (larger, large) in permutations(fits, 2):
        if test := nested_test(small, large):
            yield NestedTest(smaller=smaller, larger=larger, **dict(test))


def _plot(results: list[_Result], draw: Draw) -> str | None:
    """Of the first candidate that has a plane, and the others that have the same one."""
    fits = {result.entry.name: result.whole for result in results if result.whole}
    for first in fits.values():
        if (
            first.design
            and (points := sample_points(first.model, first.design.rows.sample))
            and points.columns is not None
        ):
            plane = _plane(first.model)
            return draw(
                {n: own.model for n, own in fits.items() if _plane(own.model) == plane}, points
            )
    return None


def _plane(model: Model) -> list[object]:
    return [model.encoder.columns, *(own.term_names for own in model.encoder.categories)]


def _candidates(
    results: list[_Result], criterion: Criterion, common: list[Notice]
) -> list[Candidate]:
    order = ranked([result.evaluated for result in results], criterion)
    best, candidates = results[order[0]].evaluated, []
    for index, result in enumerate(results):
        options, metrics = result.entry.options, result.evaluated.metrics
        differences = {c: difference(result.evaluated, best, c) for c in get_args(Criterion)}
        deciding = differences[criterion]
        candidate = Candidate(
            **dict(metrics.headline()),
            name=result.entry.name,
            rank=order.index(index) + 1,
            kind=options.kind,
            options=options.model_dump(
                exclude_none=True, include=set(CandidateOptions.model_fields)
            ),
            fit_seconds=result.seconds,
            intervals=metrics.intervals,
            aic=result.whole and result.whole.model.fit.aic,
            bic=result.whole and result.whole.model.fit.bic,
            segments=result.segments,
            difference_from_best=differences,
            clearly_worse=deciding is not None and deciding.is_clear,
            warnings=[notice for notice in result.notices if notice not in common],
        )
        candidates.append(candidate)
    return candidates
