"""Trying several option sets on the same folds of one table. Nothing is stored."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, get_args

import orjson

from linserve.comparisons import Candidate, Comparison
from linserve.requests import CandidateOptions, CompareOptions, Upload, read_upload
from linserve.tables.columns.learning import TrainingSet, training_set
from linserve.tables.options import FeatureOptions
from linserve.training import doubt_positive, plan_validation
from linserve_core.defaults import resolve_evaluation, resolve_fit
from linserve_core.errors import LinserveError, Notice, counted, quote, quote_some
from linserve_core.evaluation.comparison import Judged, difference, ranked
from linserve_core.evaluation.leakage import find_leakage
from linserve_core.evaluation.outcomes import Outcomes
from linserve_core.evaluation.validation import Validation
from linserve_core.fitting import check_tunable
from linserve_core.options import Criterion, parse_options, refuse_option
from linserve_core.records import Label

# These settle which rows are judged and how they count, so candidates can't differ in them.
_SHARED = CompareOptions.model_fields.keys() - CandidateOptions.model_fields | {"positive", "seed"}
_CRITERION_NAMES = {"auc": "AUC", "log_loss": "log loss", "f1": "F1", "accuracy": "accuracy"}


@dataclass(frozen=True)
class _Entry:
    name: str
    options: CompareOptions


@dataclass(frozen=True)
class _Result:
    entry: _Entry
    judged: Judged
    seconds: float
    notices: list[Notice]


def compare(upload: Upload[CompareOptions]) -> Comparison:
    given, table = read_upload(upload, lambda o: [o.target] if o.target else [])
    shared = resolve_evaluation(given)
    stated = [_stated(n, own, shared) for n, own in enumerate(shared.candidates or [], 1)]
    stated = _named_apart(stated)

    @lru_cache(maxsize=1)
    def typed(features: str) -> tuple[TrainingSet, list[Notice]]:
        options = shared.model_copy(update=dict(FeatureOptions.model_validate_json(features)))
        data = training_set(table, options, shared.decimal)
        return data, [*find_leakage(data.sample), *data.notices]

    data, _ = typed(_features_of(stated[0].options if stated else shared))
    classes, reading = data.sample.labels.classes, data.layout.reading
    validation = plan_validation(data.sample, shared)
    warnings = [*doubt_positive(data.sample, given), *validation.notices]
    # Every refusal of an option comes before the first fit.
    entries = _resolved(stated, classes) if stated else _suitable(shared, classes, warnings)

    results = []
    for entry in entries:
        try:
            with _blaming(entry.name):
                data, notices = typed(_features_of(entry.options))
                result, rows = _try(entry, data, notices, validation)
            results.append(result)
        except LinserveError as error:
            if stated or not results:
                raise
            warnings.append(Notice(code="kind_left_out", message=error.detail))

    criterion = shared.rank_by or "auc"
    common = [n for n in results[0].notices if all(n in result.notices for result in results)]
    candidates = _candidates(results, criterion, rows, common)
    metrics = results[0].judged.metrics
    return Comparison(
        verdict=_verdict(candidates, criterion),
        best=min(candidates, key=lambda candidate: candidate.rank).name,
        rank_by=criterion,
        evaluated_on=metrics.evaluated_on,
        n_rows=metrics.n_rows,
        folds=metrics.folds,
        classes=classes,
        positive=metrics.positive,
        candidates=candidates,
        input=reading,
        warnings=common + warnings,
    )


@contextmanager
def _blaming(candidate: str | int) -> Iterator[None]:
    try:
        yield
    except LinserveError as error:
        detail = f"Candidate {quote(candidate)}: {error.detail}"
        raise LinserveError(error.code, detail, error.column, error.row) from None


def _stated(number: int, given: dict[str, Any], shared: CompareOptions) -> _Entry:
    with _blaming(number):
        for option in sorted(_SHARED & given.keys()):
            refuse_option(f"`{option}` must be the same for all. Give it beside `candidates`.")
        parsed = parse_options(CandidateOptions, given, strict=True)
    own = parsed.model_dump(exclude_none=True, exclude={"name"})
    words = [
        f"{option}={value if isinstance(value, str) else orjson.dumps(value).decode()}"
        for option, value in given.items()
        if option in own and option != "kind"
    ]
    name = parsed.name or ", ".join(filter(None, [parsed.kind, *words])) or "default"
    return _Entry(name, shared.model_copy(update=own))


def _named_apart(entries: list[_Entry]) -> list[_Entry]:
    counts = Counter(entry.name for entry in entries)
    return [
        replace(entry, name=f"{entry.name} #{number}") if counts[entry.name] > 1 else entry
        for number, entry in enumerate(entries, 1)
    ]


def _resolved(entries: list[_Entry], classes: list[Label]) -> list[_Entry]:
    resolved = []
    for entry in entries:
        with _blaming(entry.name):
            resolved.append(replace(entry, options=resolve_fit(entry.options, classes)))
    return resolved


def _suitable(shared: CompareOptions, classes: list[Label], warnings: list[Notice]) -> list[_Entry]:
    """The kinds that can honour the shared options. A warning is added for each of the others."""
    kinds = ["logistic", "lda"] if len(classes) == 2 else ["softmax", "logistic", "lda"]
    entries, refusals = [], []
    for kind in [shared.kind] if shared.kind else kinds:
        try:
            entries += _resolved([_Entry(kind, shared.model_copy(update={"kind": kind}))], classes)
        except LinserveError as error:
            refusals.append(error)
    if not entries:
        raise refusals[0]
    warnings += [Notice(code="kind_left_out", message=error.detail) for error in refusals]
    return entries


def _features_of(options: CompareOptions) -> str:
    return options.model_dump_json(include=set(FeatureOptions.model_fields))


def _try(
    entry: _Entry, data: TrainingSet, notices: list[Notice], validation: Validation
) -> tuple[_Result, Outcomes]:
    check_tunable(data.sample, entry.options)
    # The splits depend on the labels, groups and times, which every candidate shares.
    trial = replace(validation, sample=data.sample).run(entry.options)
    judged = Judged.of(trial)
    result = _Result(entry, judged, trial.seconds_per_fit, notices + judged.metrics.warnings)
    return result, trial.outcomes


def _candidates(
    results: list[_Result], criterion: Criterion, rows: Outcomes, common: list[Notice]
) -> list[Candidate]:
    order = ranked([result.judged for result in results], criterion)
    best, candidates = results[order[0]].judged, []
    for place, result in enumerate(results):
        options, metrics = result.entry.options, result.judged.metrics
        differences = {c: difference(result.judged, best, c, rows) for c in get_args(Criterion)}
        deciding = differences[criterion]
        candidate = Candidate(
            **dict(metrics.headline()),
            name=result.entry.name,
            rank=order.index(place) + 1,
            kind=options.kind,
            options=options.model_dump(
                exclude_none=True, include=set(CandidateOptions.model_fields)
            ),
            fit_seconds=result.seconds,
            intervals=metrics.intervals,
            difference_from_best=differences,
            clearly_worse=deciding is not None
            and not min(deciding.interval) <= 0 <= max(deciding.interval),
            warnings=[notice for notice in result.notices if notice not in common],
        )
        candidates.append(candidate)
    return candidates


def _verdict(candidates: list[Candidate], criterion: Criterion) -> str:
    best, *others = sorted(candidates, key=lambda candidate: candidate.rank)
    figure, what = getattr(best, criterion), _CRITERION_NAMES[criterion]
    if figure is None:
        return f"These rows give no {what}, so the candidates are ranked by log loss."
    verdict = f"{quote(best.name)} has the best {what}, {figure:.3f}."
    if close := [other.name for other in others if not other.clearly_worse]:
        verdict += f" But {counted(best.n_rows, 'row')} can't tell it from {quote_some(close)}."
    if worse := [other.name for other in others if other.clearly_worse]:
        verdict += f" It is clearly better than {quote_some(worse)}."
    if best.evaluated_on == "training":
        verdict += " These are the training rows, which favour a model that memorises them."
    return verdict
