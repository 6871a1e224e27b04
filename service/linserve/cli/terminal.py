"""Writing to a terminal, where users' text must stay text."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn
from rich.table import Table

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
# A file or a pipe has no edge at which to fold a table.
_UNLIMITED_WIDTH = 10_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def print_stderr(message: str) -> None:
    """Prints a remark where it stays out of piped output."""
    print(_escape_controls(message), file=sys.stderr)


def write(content: bytes) -> None:
    if sys.stdout.isatty():
        content = _escape_controls(content.decode("utf-8-sig", "replace")).encode()
    sys.stdout.buffer.write(content)
    sys.stdout.flush()


def show(text: str = "") -> None:
    _console().print(_escape_controls(text))


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]], n_texts: int = 1) -> None:
    """Prints a table. The columns after the first `n_texts` hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        justify = "left" if index < n_texts else "right"
        table.add_column(_escape_controls(header), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(_escape_controls(str(cell)) for cell in row))
    _console().print(table)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[float], None]]:
    """Shows a progress bar, which pulses until the function yielded is given a share."""
    columns = doing, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    is_hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=is_hidden) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda share: bar.update(task, completed=share, total=1 if share else None)


def _console() -> Console:
    # A label that the terminal's encoding lacks must not cost the whole answer.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    return _Console(markup=False, emoji=False, highlight=False, width=width)


def _escape_controls(text: str) -> str:
    return _CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)
