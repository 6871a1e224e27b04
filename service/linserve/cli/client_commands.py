"""The commands that call a server."""

import os
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import click
import orjson

from linserve.cli import display, terminal
from linserve.cli.api_command import EXIT_CODES, USAGE, ApiCommand, fail
from linserve.client import Client
from linserve.export_formats import EXPORT_FORMATS

_ROWS = "CSV, a workbook, Parquet or JSON, or - for standard input."
_NAME = click.Argument(["name"], help="The model's name.")
_ANY_NAME = click.Argument(["name"], required=False, help="The model's name.")
_FILE = click.Argument(["file"], help=_ROWS)
_ANY_FILE = click.Argument(["file"], required=False, help=_ROWS)
_EXPORT = click.Argument(["file"], help="The file that `linserve export` wrote.")
_VERSION = click.Argument(["version"], type=click.IntRange(1), help="The version's number.")
_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print the server's whole answer.")
_OUTPUT = click.Option(["-o", "--output"], metavar="PATH", help="Default: standard output.")
_PLOT = click.Option(["--plot"], metavar="PATH", help="Save the boundaries of two columns, as SVG.")
_FORMAT = click.Option(
    ["--format"], type=click.Choice(EXPORT_FORMATS), help="Default: by --output, or else json."
)

commands = click.Group(epilog=EXIT_CODES)
commands.command_class = ApiCommand


@commands.command(params=[_NAME, _ANY_FILE, _JSON], options="TrainOptions")
def train(client: Client, name: str, file: str | None, as_json: bool, **options: Any) -> None:
    """Train a new version from a file, a --source or a --federated share."""
    if file is None and not options.keys() & {"source", "federated"}:
        fail(
            USAGE, "Name the FILE to train from, a --source on the server, or a --federated share."
        )
    with terminal.progress("Training") as progress:
        version = client.train(name, _rows(file), progress=progress, **options)
    _show(version, display.new_version, as_json)


@commands.command(params=[_NAME, _FILE, _JSON], options="UpdateOptions")
def update(client: Client, name: str, file: str, as_json: bool, **options: Any) -> None:
    """Learn a file's rows too, as a new version."""
    with terminal.progress("Updating") as progress:
        version = client.update(name, _rows(file), progress=progress, **options)
    _show(version, display.new_version, as_json)


@commands.command(params=[_NAME, _FILE, _OUTPUT, _JSON], options="ScoreOptions")
def predict(
    client: Client, name: str, file: str, output: str | None, as_json: bool, **options: Any
) -> None:
    """Score a file, as CSV."""
    if output and output != "-" and os.path.exists(output):
        read = os.fstat(sys.stdin.fileno()) if file == "-" else os.stat(file)
        if os.path.samestat(os.stat(output), read):
            fail(USAGE, "--output names the file that is being scored. Name another.")
    score = client.predict_proba if as_json else client.predict_csv
    with terminal.progress("Scoring") as progress:
        scores: Any = score(name, _rows(file), progress=progress, **options)
    _write(orjson.dumps(scores) + b"\n" if as_json else scores.content, output)
    if not as_json and scores.warnings:
        terminal.print_stderr(
            f"Warnings: {', '.join(scores.warnings)}. With --json, each says more."
        )


@commands.command(params=[_NAME, _ANY_FILE, _JSON], options="MetricsOptions")
def metrics(client: Client, name: str, file: str | None, as_json: bool, **options: Any) -> None:
    """Show the metrics: from training, or on a file."""
    with terminal.progress("Measuring"):
        measured = client.metrics(name, _rows(file), **options)
    _show(measured, display.metrics, as_json)


@commands.command(params=[_FILE, _PLOT, _JSON], options="CompareOptions")
def compare(client: Client, file: str, plot: str | None, as_json: bool, **options: Any) -> None:
    """Compare kinds or options on a file."""
    with terminal.progress("Comparing"):
        comparison = client.compare(_rows(file), **options)
    _show(comparison, display.comparison, as_json)
    if plot:
        if not comparison["plot"]:
            fail(USAGE, "--plot needs two columns to learn from. Name them with --features.")
        _write(comparison["plot"].encode(), plot)


@commands.command(params=[_ANY_NAME, _JSON])
def models(client: Client, name: str | None, as_json: bool) -> None:
    """List the models, or one model's versions."""
    entries = client.models() if name is None else client.versions(name)
    key = "models" if name is None else "versions"
    _show({key: entries}, lambda _: display.entries(entries), as_json)


@commands.command(params=[_NAME, _VERSION, _JSON])
def promote(client: Client, name: str, version: int, as_json: bool) -> None:
    """Make a version live."""
    _show(client.promote(name, version), display.released, as_json)


@commands.command(params=[_NAME, _JSON])
def rollback(client: Client, name: str, as_json: bool) -> None:
    """Return to the version that was live before."""
    _show(client.rollback(name), display.released, as_json)


@commands.command(params=[_NAME, _OUTPUT], options="ReportOptions")
def report(client: Client, name: str, output: str | None, **options: Any) -> None:
    """Save the HTML report."""
    with terminal.progress("Drawing"):
        page = client.report(name, **options)
    _write(page.encode(), output or _default_output(name, "html"))


@commands.command(params=[_NAME, _OUTPUT, _FORMAT], options="ExportChoices")
def export(client: Client, name: str, output: str | None, format: str, **options: Any) -> None:
    """Save a version as a file."""
    suffix = Path(output or "").suffix.lower()[1:]
    format = format or (suffix if suffix in EXPORT_FORMATS else "json")
    _write(client.export(name, format, **options), output or _default_output(name, format))


@commands.command(name="import", params=[_NAME, _EXPORT, _JSON], options="ImportOptions")
def import_json(client: Client, name: str, file: str, as_json: bool, **options: Any) -> None:
    """Make a new version from a JSON export."""
    _show(client.import_json(name, _rows(file), **options), display.new_version, as_json)


def _rows(file: str | None) -> Any:
    return sys.stdin.buffer if file == "-" else file


def _show(answer: Any, readably: Callable[[Any], None], as_json: bool) -> None:
    if as_json:
        click.echo(orjson.dumps(answer))
    else:
        readably(answer)


def _write(content: bytes, output: str | None) -> None:
    if output is None or output == "-":
        terminal.write(content)
    else:
        Path(output).write_bytes(content)
        terminal.print_stderr(f"Saved {output}")


def _default_output(name: str, suffix: str) -> str:
    """Standard output; or a new file, since a report or an export is no use on a terminal."""
    paths = (f"{name}{f'-{copy}' * (copy > 1)}.{suffix}" for copy in count(1))
    return next(path for path in paths if not os.path.lexists(path)) if sys.stdout.isatty() else "-"
