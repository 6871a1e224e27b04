"""Reading a span of the log in bounded memory: exact counts, and a sample of the rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

import numpy as np

from linserve.prediction_log.blocks import Block
from linserve.prediction_log.store import LogStore, Span
from linserve.readers.limits import check_allowance
from linserve.readers.table import Table
from linserve.registry.store import Stored
from linserve.schema.dates import SECONDS_IN_DAY
from linserve_core.analysis.row_hashes import LearntRows, row_hashes
from linserve_core.data.columns import Features
from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError, Notice, counted, notices_for, quote
from linserve_core.limits import check_limit
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.records import Floats, Indices, Mask

By = Literal["hour", "day", "week", "month"]

_MOST_PROBABILITIES = 2_000_000
_MOST_ROWS_FOR_DRIFT, _MOST_BYTES_FOR_DRIFT = 100_000, 2**25
_MOST_PERIODS, _MOST_COUNTS = 2_000, 2_000_000
_BYTES_PER_PROBABILITY, _BYTES_TO_READ = 100, 2**23
_BAD_VALUES_PASSED_OVER = 50
# 1970 began on a Thursday.
_DAYS_SINCE_MONDAY = 3


@dataclass
class Traffic:
    """All the predictions of a span, by the Unix time at which their period starts."""

    n_predictions: Counter[int] = field(default_factory=Counter)
    n_outcomes: Counter[int] = field(default_factory=Counter)
    versions: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    sample: Features | None = None
    """Of the inputs, as the version reads them."""
    periods: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    """Of the sample's rows."""


@dataclass
class Judged:
    """The predictions that have an outcome: all of them counted, and a sample in full."""

    outcomes: Outcomes
    periods: Indices
    confusions: dict[int, Floats]
    """By period, of all the rows."""
    as_served: Outcomes | None = None
    """Where `outcomes` are a candidate's, what was served on the same rows."""
    may_be_learnt: Mask | None = None
    """And which of them it may have learnt."""

    @property
    def confusion(self) -> Floats:
        return np.sum(list(self.confusions.values()), axis=0)


@dataclass
class LogReader:
    """Reads a log in the terms of one version."""

    store: LogStore
    stored: Stored
    by: By = "month"
    only_its_own: bool = False
    """Whether to pass over the predictions that other versions gave."""
    left_out: Counter[str] = field(default_factory=Counter)
    """For each reason, how many rows."""
    retyped: set[str] = field(default_factory=set)
    """The version's categories that were logged as numbers."""

    def traffic(
        self,
        span: Span,
        most_rows: int = _MOST_ROWS_FOR_DRIFT,
        most_bytes: int = _MOST_BYTES_FOR_DRIFT,
    ) -> Traffic:
        totals, traffic = self.store.totals(span), Traffic()
        check_allowance(3 * min(totals.size, most_bytes + _BYTES_TO_READ))
        share = min(most_rows / (totals.n_rows or 1), most_bytes / (totals.size or 1))
        chance, parts, periods = np.random.default_rng(0), [], [traffic.periods]
        for block in self._blocks(span, with_inputs=True, only_labelled=False):
            starts, is_known = _period_starts(block.times, self.by), _has_outcome(block)
            for start in np.unique(starts).tolist():
                traffic.n_predictions[start] += int(np.count_nonzero(starts == start))
                traffic.n_outcomes[start] += int(np.count_nonzero(is_known[starts == start]))
                traffic.versions[start].add(block.answerer.version)
            self._check_periods(len(traffic.versions))
            drawn = np.flatnonzero(chance.random(len(block)) < share)
            if len(drawn) and (read := self._features(block.take(drawn), is_judged=False)):
                parts.append(read[1])
                periods.append(starts[drawn][read[0]])
        traffic.sample = Features.joined(parts) if parts else None
        traffic.periods = np.concatenate(periods)
        return traffic

    def judged(
        self, span: Span, *, rescores: bool = False, learnt: LearntRows | None = None
    ) -> Judged | None:
        """As they were served, or if it `rescores`, as the version would have answered."""
        model, totals = self.stored.artifact.model, self.store.totals(span)
        n_probabilities = totals.n_outcomes * len(model.classes)
        check_allowance(min(n_probabilities, _MOST_PROBABILITIES) * _BYTES_PER_PROBABILITY)
        share, chance = _MOST_PROBABILITIES / (n_probabilities or 1), np.random.default_rng(0)
        confusions: dict[int, Floats] = {}
        own, served, times, ids, matches = [], [], [], [], []
        for block in self._blocks(span, with_inputs=rescores, only_labelled=True):
            found = self._as_served(block)
            if found is None:
                continue
            block, outcomes = found
            drawn = chance.random(len(block)) < share
            if rescores:
                if (read := self._features(block, is_judged=True)) is None:
                    continue
                rows, features = read
                if len(rows) < len(block):
                    block, outcomes, drawn = (
                        block.take(rows),
                        outcomes.select(rows, ()),
                        drawn[rows],
                    )
                served.append(outcomes.take(drawn))
                probabilities = model.predict_proba(features)
                outcomes = replace(
                    outcomes, probabilities=probabilities, predicted=model.decide(probabilities)
                )
                if learnt:
                    matches.append(learnt.matches(row_hashes(learnt.encoder, features))[drawn])
            starts = _period_starts(block.times, self.by)
            for start in np.unique(starts).tolist():
                confusions[start] = (
                    confusions.get(start, 0) + outcomes.take(starts == start).confusion
                )
            self._check_periods(len(confusions))
            own.append(outcomes.take(drawn))
            times.append(block.times[drawn])
            ids.append(np.fromiter(map(hash, block.ids), np.int64, len(block))[drawn])
        if not sum(map(len, own)):
            return None
        # Predictions for one ID are no independent evidence.
        distinct, groups = np.unique(np.concatenate(ids), return_inverse=True)
        grouped = groups if len(distinct) < len(groups) else None
        at = np.concatenate(times)
        judged = Judged(
            replace(Outcomes.joined(own), groups=grouped), _period_starts(at, self.by), confusions
        )
        if rescores:
            judged.as_served = replace(Outcomes.joined(served), groups=grouped)
            is_seen = learnt.beyond_chance(np.concatenate(matches)) if learnt else None
            # Failing that, it can't have learnt what was predicted after it was stored.
            stored_at = datetime.fromisoformat(self.stored.identity.created_at).timestamp() + 1
            judged.may_be_learnt = at < stored_at if is_seen is None else is_seen
        return judged

    def notices(self) -> list[Notice]:
        return [
            Notice(code="left_out_rows", message=f"The metrics leave out {counted(n, 'row')} {why}")
            for why, n in self.left_out.items()
            if n
        ] + notices_for(
            "retyped_column",
            sorted(self.retyped),
            lambda name: (
                f"{quote(name)} was logged as the number that was read then. "
                "This version takes it for a category, and may miss a level written otherwise."
            ),
        )

    def _blocks(self, span: Span, *, with_inputs: bool, only_labelled: bool) -> Iterator[Block]:
        for block in self.store.blocks(span, with_inputs=with_inputs, only_labelled=only_labelled):
            if not self.only_its_own or block.answerer.version == self.stored.identity.version:
                yield block

    def _as_served(self, block: Block) -> tuple[Block, Outcomes] | None:
        """The block's rows that have an outcome among the version's classes."""
        model, answerer = self.stored.artifact.model, block.answerer
        indices = {label_text(label): index for index, label in enumerate(model.classes)}
        n_known = len(block) - block.outcomes.count(None)
        own = [indices.get(label_text(label), -1) for label in answerer.classes]
        if -1 in own or not answerer.predicts(self.stored.artifact.layout.target):
            why = f"that version {answerer.version} answered, with another target or other classes."
            self.left_out[why] += n_known
            return None
        actual = np.array([indices.get(text or "", -1) for text in block.outcomes], np.int16)
        kept = np.flatnonzero(actual >= 0)
        self.left_out["whose outcome is not one of the classes."] += n_known - len(kept)
        if not len(kept):
            return None
        block = block if len(kept) == len(block) else block.take(kept)
        # A class that the answering version lacked had a probability of 0.
        probabilities = np.zeros((len(block), len(indices)))
        probabilities[:, own] = block.probabilities
        predicted, rows = np.array(own, np.int16)[block.predicted], np.zeros(len(block), np.int8)
        return block, Outcomes(
            "served", model.classes, model.positive, probabilities, predicted, actual[kept], rows
        )

    def _features(self, block: Block, *, is_judged: bool) -> tuple[Indices, Features] | None:
        """The rows that the version can read, and their features."""
        assert block.inputs
        artifact, table = self.stored.artifact, block.inputs.table()
        for _ in range(_BAD_VALUES_PASSED_OVER):
            try:
                features = artifact.reader.scoring_set(table, None).features
            except LinserveError as error:
                is_bad = _rows_at_fault(table, error)
                self.left_out[self._why(error)] += int(is_bad.sum()) * is_judged
                if is_bad.all():
                    return None
                table = table.take(np.flatnonzero(~is_bad))
            else:
                if is_judged:
                    numbers = block.inputs.features.number_spans.keys()
                    self.retyped |= numbers & {own.name for own in features.categories}
                return table.row_numbers - 1, features
        self.left_out["among many that can't be read."] += len(table) * is_judged
        return None

    def _why(self, error: LinserveError) -> str:
        fault = "that was not logged" if error.code == "missing_column" else "as it was logged"
        column = f"{quote(error.column)}, a column {fault}" if error.column else "them"
        return f"since version {self.stored.identity.version} can't read {column}."

    def _check_periods(self, count: int) -> None:
        most = min(_MOST_PERIODS, _MOST_COUNTS // len(self.stored.artifact.model.classes) ** 2)
        check_limit(count, most, "periods or more", "Choose a longer `by`, or a later `since`.")


def _rows_at_fault(table: Table, error: LinserveError) -> Mask:
    """Those with the cell that was refused, or all if it was no cell."""
    if error.row is None or error.column not in table.columns:
        return np.ones(len(table), bool)
    codes = table.columns[error.column].distinct()[1]
    return codes == codes[np.searchsorted(table.row_numbers, error.row)]


def _has_outcome(block: Block) -> Mask:
    return np.fromiter(map(bool, block.outcomes), bool, len(block))


def _period_starts(times: Floats, by: By) -> Indices:
    if by == "month":
        return (
            times.astype("datetime64[s]")
            .astype("datetime64[M]")
            .astype("datetime64[s]")
            .astype(np.int64)
        )
    length = {"hour": 3_600, "day": SECONDS_IN_DAY, "week": 7 * SECONDS_IN_DAY}[by]
    seconds = times.astype(np.int64)
    return seconds - (seconds + _DAYS_SINCE_MONDAY * SECONDS_IN_DAY) % length
