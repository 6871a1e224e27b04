"""Matplotlib figures as SVG for a page, with their text left as text."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linserve.report.wording import shortened
from linserve_core.records import Label

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#8c6d31"]
GREY = "#8a939e"
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}

_STYLE: dict[Any, Any] = {
    # The reader's browser then draws the letters, in any script.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 11,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "legend.fontsize": 11,
}
_POINTS_PER_INCH = 72
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
# Every chart numbers its groups from 1, and a page may hold each ID once.
_GROUP_IDS = re.compile(r'(?<=<g) id="[^"]*"')


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup

    def as_file(self) -> str:
        """A page knows these namespaces of itself."""
        names = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
        return str(self.svg).replace("<svg", f"<svg {names}", 1)


def chart(
    title: str, caption: str, draw: Callable[[Axes], None], size: tuple[float, float] = (4.6, 3.8)
) -> Chart:
    """None should be wider than the default, or its text would be too small on a phone."""
    file = io.StringIO()
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": title}), warnings.catch_warnings():
        # Its font serves only to measure the text, so the glyphs that it lacks don't matter.
        warnings.simplefilter("ignore")
        figure = Figure(size, layout="constrained")
        draw(figure.subplots())
        figure.savefig(file, format="svg", metadata=_NO_METADATA)
    content = _GROUP_IDS.sub("", file.getvalue().partition("<svg")[2].partition(">")[2])
    # Matplotlib has escaped the text.
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
    width, height = (_POINTS_PER_INCH * side for side in size)
    return Chart(title, caption, opening.format(title, width, height) + Markup(content))


def legend(axes: Axes, marks: Sequence[Artist], labels: Iterable[Label]) -> None:
    texts = [shortened(label, 20) for label in labels]
    n_columns = 2 if max(map(len, texts)) > 8 else 3
    axes.figure.legend(marks, texts, loc="outside lower center", ncols=n_columns)
