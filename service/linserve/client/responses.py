"""The server's answers, which are plain dictionaries. The OpenAPI page describes each field."""

from typing import Any, NotRequired, TypedDict

Label = str | int | bool
Object = dict[str, Any]


class Remedy(TypedDict):
    goal: str
    option: NotRequired[str]
    value: NotRequired[Label]
    lists_column: NotRequired[bool]
    request: NotRequired[str]


class Notice(TypedDict):
    code: str
    message: str
    column: NotRequired[str | None]
    cause: NotRequired[str]
    remedies: NotRequired[list[Remedy]]


class ScoreResponse(TypedDict):
    model: str
    version: int
    warnings: list[Notice]
    ids: NotRequired[list[Any]]
    id_column: NotRequired[str | None]
    gaps: NotRequired[list[int]]
    input: NotRequired[Object]


class Predictions(ScoreResponse):
    predictions: list[Label]
    top: NotRequired[list[list[Object]]]


class Probabilities(Predictions):
    classes: list[Label]
    probabilities: list[list[float]]


class Projections(ScoreResponse):
    projections: list[list[float]]


class Explanations(ScoreResponse):
    explanations: list[Object]


class Headline(TypedDict):
    evaluated_on: str
    n_rows: int
    accuracy: float
    baseline_accuracy: float
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None
    average_precision: float | None
    log_loss: float
    brier: float


class Metrics(Headline):
    total_weight: float | None
    folds: int | None
    classes: list[Label]
    positive: Label | None
    threshold: float | None
    top_3_accuracy: NotRequired[float]
    ks: float | None
    expected_calibration_error: float | None
    intervals: dict[str, list[float] | None]
    confusion_matrix: list[list[float]]
    per_class: list[Object]
    averages: dict[str, Object]
    curves: dict[str, list[Object]]
    segments: NotRequired[list[Object]]
    warnings: list[Notice]


class VersionMetrics(Metrics):
    batch: NotRequired[Metrics]


class PostedMetrics(Metrics):
    n_seen: int | None
    unseen: Metrics | None
    input: Object


class Identity(TypedDict):
    model: str
    version: int
    live: bool
    created_at: str


class Entry(Identity, total=False):
    """A version in a list. A damaged one has only `error`."""

    kind: str
    n_rows: int
    classes: list[Label]
    parent: int | None
    target: str | None
    metrics: Headline
    intervals: dict[str, list[float] | None]
    promotion: Object | None
    error: str


class Version(Identity):
    parent: int | None
    kind: str
    n_rows: int
    classes: list[Label]
    positive: Label | None
    threshold: float | None
    warnings: list[Notice]
    promotion: Object | None
    target: str | None
    id_column: str | None
    input: Object
    options: Object
    choices: Object
    columns: list[Object]
    inputs: list[Object]
    coefficients: list[Object]
    importance: list[Object] | None
    tests: list[Object] | None
    discriminants: Object | None
    fit: Object
    metrics: VersionMetrics


class Comparison(TypedDict):
    verdict: str
    best: str
    rank_by: str
    evaluated_on: str
    n_rows: int
    folds: int | None
    classes: list[Label]
    positive: Label | None
    candidates: list[Object]
    tests: list[Object]
    plot: str | None
    input: Object
    warnings: list[Notice]


class Match(TypedDict):
    model: str
    version: int
    treated_class: Label
    n_treated: int
    n_controls: int
    pairs: list[Object]
    balance: list[Object]
    effect: Object | None
    warnings: list[Notice]
    input: Object


class Drift(TypedDict):
    model: str
    version: int
    n_rows: int
    score: Object
    columns: list[Object]
    warnings: list[Notice]
    input: Object


class Effects(TypedDict):
    model: str
    version: int
    effects: list[Object]


class History(TypedDict):
    history: list[Object]
    previous: int | None


class Preview(TypedDict):
    n_rows: int
    columns: list[Object]
    input: Object
    sheets: list[str] | None
    warnings: list[Notice]


class Thresholds(TypedDict):
    model: str
    version: int
    cost_fp: float
    cost_fn: float
    cheapest: float
    thresholds: list[Object]


class LogState(TypedDict):
    model: str
    days: float
    columns: list[str]


class LoggedRows(TypedDict):
    columns: list[str]
    rows: list[list[Any]]


class Joined(TypedDict):
    matched: int
    unmatched: int
    warnings: list[Notice]
    input: Object


class Performance(TypedDict):
    model: str
    version: int | None
    days: float
    n_predictions: int
    n_outcomes: int
    share_with_outcome: float | None
    versions: list[int]
    metrics: Metrics | None
    periods: list[Object]
    drift: Object | None
    comparison: Object | None
    warnings: list[Notice]
