"""A comparison of candidates, with the plot of their boundaries."""

from linserve.requests import CompareOptions, Upload
from linserve.use_cases.compare import compare
from linserve.use_cases.comparison import Comparison
from linserve_core.analysis.points import Points
from linserve_core.model import Model


def compare_and_draw(upload: Upload[CompareOptions], _: object) -> Comparison:
    return compare(upload, _draw)


def _draw(models: dict[str, Model], points: Points) -> str:
    # Imported here since Matplotlib is slow to load, and few tables have two columns.
    from linserve.report.planes import boundaries_chart

    return boundaries_chart(models, points).as_file()
