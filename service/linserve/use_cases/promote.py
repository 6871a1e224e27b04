"""`promote: "if_better"`: the challenger against the live version, on rows that neither learnt."""

from dataclasses import dataclass, replace

import numpy as np

from linserve.readers.table import DecimalMark, Table
from linserve.registry.artifact import Artifact
from linserve.registry.compatibility import added_columns, has_other_classes, has_other_target
from linserve.registry.entries import Promotion
from linserve.registry.hashes_file import load_hashes
from linserve.registry.trained import StoredFiles
from linserve.schema.layout import Layout
from linserve_core.analysis.row_hashes import Hashes, are_repeated, row_hashes
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.errors import LinserveError, counted, quote, quote_some
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.paired_tests import Evaluation, difference
from linserve_core.options import CRITERION_NAMES, Criterion
from linserve_core.records import Floats, Mask

_FEWEST_ROWS = 20
_FEWEST_ROWS_IN_CLASS = 5


@dataclass(frozen=True)
class Champion:
    """The live version's results on all the new rows."""

    version: int
    artifact: Artifact
    probabilities: Floats
    hashes: Hashes
    is_seen: Mask


def score_champion(
    live: StoredFiles | None, table: Table, layout: Layout, decimal: DecimalMark | None
) -> Champion | Promotion:
    """Scores the new rows with the live version. If it can't be compared, gives the verdict."""
    if live is None:
        return Promotion(promoted=True, reason="No version was live, so this one went live.")
    if (artifact := live.artifact()) is None:
        return _unfair(live.version, "it is damaged")
    if has_other_target(artifact.layout, layout):
        return _unfair(live.version, f"it predicts another column, {quote(artifact.layout.target)}")
    if (learnt := load_hashes(live.kept, artifact)) is None:
        return _unfair(live.version, "it kept no record of the rows that it learnt")
    try:
        features = artifact.reader.scoring_set(table, decimal).features
    except LinserveError as error:
        return _unfair(live.version, f"it can't score these rows ({error.cause.rstrip('.')})")
    model = artifact.model
    hashes = row_hashes(learnt.encoder, features)
    is_seen = learnt.matches(hashes)
    return Champion(live.version, artifact, model.predict_proba(features), hashes, is_seen)


def decide(
    champion: Champion | Promotion,
    artifact: Artifact,
    rows: MemoryDataset,
    challenger: Outcomes,
    criterion: Criterion,
) -> Promotion:
    """Promotes the new version if it clearly beats the live one on rows that are new to both.

    `challenger` has each row as scored by a fit of `artifact`'s pipeline that had not seen it.
    """
    if isinstance(champion, Promotion):
        return champion
    if challenger.evaluated_on == "training":
        return _unfair(champion.version, "the new version was judged only on its own training rows")
    if why := _mismatch(champion.artifact, artifact):
        return _unfair(champion.version, why)
    is_seen = champion.is_seen[challenger.rows]
    if challenger.groups is not None:
        is_seen = np.isin(challenger.groups, challenger.groups[is_seen])
    # A row's copy in another fold has taught it to the challenger.
    hashes = row_hashes(artifact.model.encoder, rows.features)
    is_seen |= are_repeated(champion.hashes, hashes, rows.groups)[challenger.rows]
    own = challenger.take(~is_seen)
    counts = np.sort(np.bincount(own.actual, minlength=2))
    if len(own) < _FEWEST_ROWS or counts[-2] < _FEWEST_ROWS_IN_CLASS:
        return _unfair(
            champion.version,
            f"{is_seen.sum():,} of the {len(is_seen):,} rows judged repeat its training rows, or "
            f"each other. A comparison needs {_FEWEST_ROWS} rows that are new to both, with "
            f"{_FEWEST_ROWS_IN_CLASS} in each of two classes",
        )

    probabilities = champion.probabilities[own.rows]
    theirs = replace(
        own, probabilities=probabilities, predicted=champion.artifact.model.decide(probabilities)
    )
    new, live = Evaluation.of(own), Evaluation.of(theirs)
    gap, name = difference(new, live, criterion), CRITERION_NAMES[criterion]
    if gap is None:
        return _unfair(champion.version, f"the rows that are new to it give no {name}")
    is_ahead = (gap.estimate < 0) == (criterion == "log_loss")
    verdict = "That is within chance, so the live version stays."
    if gap.is_clear:
        verdict = "It is clearly better, and went live." if is_ahead else "It is clearly worse."
    if gap.is_clear and is_ahead and (added := added_columns(champion.artifact, artifact)):
        verdict += f" Callers must now send {quote_some(added)} too."
    return Promotion(
        promoted=gap.is_clear and is_ahead,
        reason=f"On {counted(len(own), 'row')} that neither had learnt, this version's {name} is "
        f"{new.figure(criterion):.4f}, and version {champion.version}'s is "
        f"{live.figure(criterion):.4f}. {verdict}",
        against=champion.version,
        n_rows=len(own),
        criterion=criterion,
        figure=new.figure(criterion),
        live_figure=live.figure(criterion),
        difference=gap,
    )


def _mismatch(live: Artifact, new: Artifact) -> str | None:
    if has_other_classes(live, new):
        return f"it has other classes, {quote_some(live.model.classes)}"
    leaking = {notice.column for notice in new.warnings if notice.code == "leakage"}
    for column in filter(leaking.__contains__, added_columns(live, new)):
        return f"the new version also learnt from {quote(column)}, which gives the label away"
    return None


def _unfair(version: int, why: str) -> Promotion:
    reason = f"Version {version} stays live. It can't be compared fairly, because {why}."
    return Promotion(promoted=False, reason=reason, against=version)
