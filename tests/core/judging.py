"""Short ways to fit and judge arrays."""

import numpy as np

from linserve_core.data.columns import Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.defaults import resolve_evaluation, resolve_fit
from linserve_core.features.encoder import Encoder
from linserve_core.metrics.classification import measure
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.options import EvaluationOptions, FitOptions
from linserve_core.pipeline import run_pipeline
from linserve_core.selection.validation import Validation


def dataset_of(X, y, weights=None, groups=None, times=None):
    features = X if isinstance(X, Features) else Features.from_array(X)
    return MemoryDataset(features, Labels.from_array(y), weights, groups, times)


def learn_encoder(features, weights=None):
    return Encoder.learn(dataset_of(features, np.zeros(len(features), int), weights), FitOptions())


def trial(dataset, folds=None, holdout=None, **options):
    resolved = resolve_fit(FitOptions(**options), dataset.labels.classes)
    split = resolve_evaluation(EvaluationOptions(folds=folds, holdout=holdout))
    validation = Validation.plan(dataset, split, resolved.seed)
    return validation.run(lambda rows: run_pipeline(rows, resolved).model), validation.notices


def validated(X, y, weights=None, groups=None, times=None, **options):
    done, notices = trial(dataset_of(X, y, weights, groups, times), **options)
    return measure(done.outcomes, None, notices + done.notices)


def outcomes(model, X, y, weights=None, groups=None):
    dataset = MemoryDataset(
        Features.from_array(X), Labels(model.classes, np.array(y)), weights, groups
    )
    return Outcomes.of_model(model, dataset, "posted")


def measured(model, *rows, **about_rows):
    return measure(outcomes(model, *rows, **about_rows), model.threshold)


def codes(result):
    return [warning.code for warning in result.warnings]
