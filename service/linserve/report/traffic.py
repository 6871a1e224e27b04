"""The part of the report that comes from the prediction log."""

import time
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from linserve.prediction_log.store import log_store
from linserve.registry.store import Stored
from linserve.registry.trained import Server
from linserve.report.curves import metric_charts
from linserve.report.drawing import COLOURS, GUIDE, Chart, chart
from linserve.report.templates import TEMPLATES
from linserve.requests import PerformanceOptions
from linserve.schema.dates import SECONDS_IN_DAY
from linserve.settings import Settings
from linserve.use_cases.logged_rows import span_of
from linserve.use_cases.performance import Period, performance
from linserve.use_cases.served import By
from linserve_core.errors import LinserveError

_MOST_DAYS_BY_DAY, _MOST_DAYS_BY_WEEK = 21, 180


def render(stored: Stored, server: Server) -> str:
    """How one version has done on the predictions that it gave. Empty if the log can't be read."""
    try:
        return _section(server.settings(), stored)
    except LinserveError:
        return ""


def _section(settings: Settings, stored: Stored) -> str:
    first_at = log_store(settings).totals(span_of(stored, None, None)).first_at
    days = (time.time() - first_at) / SECONDS_IN_DAY
    by: By = "day" if days < _MOST_DAYS_BY_DAY else "week" if days < _MOST_DAYS_BY_WEEK else "month"
    found = performance(settings, stored, PerformanceOptions(by=by), {}, only_its_own=True)
    judged = [own for own in found.periods if own.metrics and own.metrics.auc is not None]
    charts = [_auc_chart(judged, by, stored.artifact.metrics.auc)] if judged[1:] else []
    if found.metrics:
        charts += metric_charts(found.metrics, only="Calibration")
    template = TEMPLATES.get_template("traffic.html")
    return template.render(by=by, served=found, charts=charts, metrics=stored.artifact.metrics)


def _auc_chart(periods: Sequence[Period], by: By, at_training: float | None) -> Chart:
    starts = [own.start[:10] for own in periods]
    figures = [own.metrics for own in periods if own.metrics]

    def draw(axes: Axes) -> None:
        if at_training is not None:
            axes.axhline(at_training, **GUIDE)
        axes.plot(starts, [own.auc or 0 for own in figures], "o-", color=COLOURS[0], markersize=4)
        for start, own in zip(starts, figures, strict=True):
            axes.plot(
                [start] * 2, own.intervals.auc or [own.auc or 0] * 2, color=COLOURS[0], alpha=0.4
            )
        axes.set(ylabel="AUC")
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))

    caption = "With its 95% interval. The dashed line is the AUC that training measured."
    return chart(f"AUC by {by}", caption, draw)
