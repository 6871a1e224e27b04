"""The commands that call a server."""

import os
import shlex
import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import click
import orjson

from linserve.cli import display, display_log, display_rows, display_version, terminal
from linserve.cli.api_command import EXIT_CODES, NOT_LIVE, USAGE, ApiCommand, fail
from linserve.cli.remedies import with_flags
from linserve.client import Client
from linserve.client.responses import Version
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
_REQUIRE_LIVE = click.Option(
    ["--require-live"], is_flag=True, help="Exit with 6 if the new version doesn't go live."
)
_NEW = click.Option(["--new"], is_flag=True, help="Refuse a NAME that is taken.")
_YES = click.Option(["-y", "--yes"], is_flag=True, help="Don't ask first.")
_ONE_VERSION = click.Option(["--version"], type=click.IntRange(1), help="Delete only this version.")
_TO = click.Option(
    ["--to"], type=click.IntRange(1), help="The version that is meant. It is then safe to repeat."
)
_DAYS = click.Option(
    ["--days"], type=float, required=True, help="How long each is kept. Older ones are erased."
)
_COLUMNS = click.Option(
    ["--columns"], multiple=True, help="A column to keep besides the model's. Repeat it for more."
)
_PLOT = click.Option(["--plot"], metavar="PATH", help="Save the boundaries of two columns, as SVG.")
_FORMAT = click.Option(
    ["--format"], type=click.Choice(EXPORT_FORMATS), help="Default: by --output, or else json."
)

commands = click.Group(epilog=EXIT_CODES)
commands.command_class = ApiCommand


@commands.command(params=[_NAME, _ANY_FILE, _NEW, _REQUIRE_LIVE, _JSON], options="TrainOptions")
def train(
    client: Client,
    name: str,
    file: str | None,
    new: bool,
    require_live: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a new version.

    Its rows are a file, a --source on the server, or a --federated share.
    """
    if file is None and not options.keys() & {"source", "federated"}:
        fail(USAGE, "Give the model's NAME, and then a FILE, a --source or a --federated share.")
    with terminal.progress("Training") as progress:
        version = client.train(name, _rows(file), progress=progress, exist_ok=not new, **options)
    _show_new(version, require_live, as_json)


@commands.command(params=[_NAME, _FILE, _REQUIRE_LIVE, _JSON], options="UpdateOptions")
def update(
    client: Client, name: str, file: str, require_live: bool, as_json: bool, **options: Any
) -> None:
    """Learn a file's rows too, as a new version."""
    with terminal.progress("Updating") as progress:
        version = client.update(name, _rows(file), progress=progress, **options)
    _show_new(version, require_live, as_json)


@commands.command(params=[_NAME, _FILE, _OUTPUT, _JSON], options="ScoreOptions")
def predict(
    client: Client, name: str, file: str, output: str | None, as_json: bool, **options: Any
) -> None:
    """Score a file, as CSV."""
    score = client.predict_proba if as_json else client.predict_csv
    _write_scores(partial(score, name, **options), file, output)


@commands.command(params=[_NAME, _FILE, _OUTPUT, _JSON], options="ExplainOptions")
def explain(
    client: Client, name: str, file: str, output: str | None, as_json: bool, **options: Any
) -> None:
    """Give the reasons for each row's score.

    They are CSV, or on a terminal, a table of the first rows.
    """
    if sys.stdout.isatty() and not (output or as_json):
        with terminal.progress("Scoring") as progress:
            explained = client.explain(name, _rows(file), progress=progress, **options)
        display_rows.explanations(explained)
    else:
        score = client.explain if as_json else client.explain_csv
        _write_scores(partial(score, name, **options), file, output)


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


@commands.command(params=[_NAME, _FILE, _JSON], options="DriftOptions")
def drift(client: Client, name: str, file: str, as_json: bool, **options: Any) -> None:
    """Show how far a file's rows have moved from the training rows."""
    with terminal.progress("Measuring"):
        measured = client.drift(name, _rows(file), **options)
    _show(measured, display_rows.drift, as_json)


@commands.command(params=[_NAME, _FILE, _JSON], options="MatchOptions")
def match(client: Client, name: str, file: str, as_json: bool, **options: Any) -> None:
    """Pair treated rows with controls of a like score."""
    with terminal.progress("Matching"):
        matched = client.match(name, _rows(file), **options)
    _show(matched, display_rows.match, as_json)


@commands.command(params=[_NAME, _JSON], options="VersionOption")
def show(client: Client, name: str, as_json: bool, **options: Any) -> None:
    """Show a version, with its coefficients."""
    _show(client.version(name, **options), display_version.in_full, as_json)


@commands.command(params=[_ANY_NAME, _JSON])
def models(client: Client, name: str | None, as_json: bool) -> None:
    """List the models, or one model's versions."""
    entries = client.models() if name is None else client.versions(name)
    key = "models" if name is None else "versions"
    _show({key: entries}, lambda _: display_version.entries(entries), as_json)


@commands.command(params=[_NAME, _VERSION, _JSON])
def promote(client: Client, name: str, version: int, as_json: bool) -> None:
    """Make a version live."""
    _show(client.promote(name, version), display_version.released, as_json)


@commands.command(params=[_NAME, _TO, _JSON])
def rollback(client: Client, name: str, to: int | None, as_json: bool) -> None:
    """Return to the version that was live before."""
    _show(client.rollback(name, to), display_version.released, as_json)


@commands.command(params=[_NAME, _ONE_VERSION, _YES])
def delete(client: Client, name: str, version: int | None, yes: bool) -> None:
    """Delete a model, or one version that isn't live."""
    what = (
        f"{name}, its versions and any log" if version is None else f"version {version} of {name}"
    )
    _confirm(f"delete {what}", yes)
    if version is None:
        client.delete(name)
    else:
        client.delete_version(name, version)
    terminal.show(f"Deleted {what}.")


@commands.command(params=[_NAME, _DAYS, _COLUMNS, _JSON])
def start_log(
    client: Client, name: str, days: float, columns: tuple[str, ...], as_json: bool
) -> None:
    """Keep a model's predictions, with their inputs."""
    _show(client.start_log(name, days, columns or None), display_log.started, as_json)


@commands.command(params=[_NAME, _FILE, _JSON], options="OutcomeOptions")
def outcomes(client: Client, name: str, file: str, as_json: bool, **options: Any) -> None:
    """Join a file of true labels to the logged predictions."""
    with terminal.progress("Joining"):
        joined = client.outcomes(name, _rows(file), **options)
    _show(joined, display_log.joined, as_json)


@commands.command(params=[_NAME, _JSON], options="PerformanceOptions")
def performance(client: Client, name: str, as_json: bool, **options: Any) -> None:
    """Show how the logged predictions have done, over time."""
    with terminal.progress("Measuring"):
        measured = client.performance(name, **options)
    _show(measured, display_log.performance, as_json)


@commands.command(params=[_NAME, _OUTPUT, _JSON], options="LoggedRowsOptions")
def log(client: Client, name: str, output: str | None, as_json: bool, **options: Any) -> None:
    """Write the logged rows and their outcomes, as CSV."""
    if as_json:
        _write(orjson.dumps(client.log(name, **options)) + b"\n", output)
    else:
        _write(client.log_csv(name, **options), output)


@commands.command(params=[_NAME, _YES])
def stop_log(client: Client, name: str, yes: bool) -> None:
    """Stop a model's log, and erase it."""
    _confirm(f"erase the log of {name}", yes)
    client.stop_log(name)
    terminal.show(f"The log of {name} is off, and erased.")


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


@commands.command(
    name="import", params=[_NAME, _EXPORT, _REQUIRE_LIVE, _JSON], options="ImportOptions"
)
def import_json(
    client: Client, name: str, file: str, require_live: bool, as_json: bool, **options: Any
) -> None:
    """Make a new version from a JSON export."""
    _show_new(client.import_json(name, _rows(file), **options), require_live, as_json)


def _rows(file: str | None) -> Any:
    return sys.stdin.buffer if file == "-" else file


def _show(answer: Any, readably: Callable[[Any], None], as_json: bool) -> None:
    if as_json:
        click.echo(orjson.dumps(answer))
    else:
        readably(answer)


def _show_new(version: Version, require_live: bool, as_json: bool) -> None:
    """That a version was held back is also said last, on standard error, so that it is seen."""
    _show(version, display_version.new, as_json)
    name, number, promotion = version["model"], version["version"], version["promotion"]
    if promotion and not promotion["promoted"]:
        is_in_view = sys.stdout.isatty() and not as_json
        reason = "" if is_in_view else f" {with_flags(promotion['reason'])}"
        command = shlex.join(["linserve", "promote", name, str(number)])
        terminal.print_stderr(
            f"linserve: Version {number} of {name} was held back: it is stored, but callers don't "
            f"get it.{reason} To make it live anyway, run `{command}`."
        )
    if require_live and not version["live"]:
        fail(NOT_LIVE, f"Version {number} is not live, as --require-live asks.")


def _confirm(action: str, is_confirmed: bool) -> None:
    """Only a person at a terminal is asked. A script must say --yes."""
    if is_confirmed:
        return
    if not sys.stdin.isatty():
        fail(USAGE, f"This would {action}, which can't be undone. To go ahead, add --yes.")
    click.confirm(f"This can't be undone. Do you want to {action}?", abort=True, err=True)


def _write_scores(score: Callable[..., Any], file: str, output: str | None) -> None:
    if output and output != "-" and os.path.exists(output):
        read = os.fstat(sys.stdin.fileno()) if file == "-" else os.stat(file)
        if os.path.samestat(os.stat(output), read):
            fail(USAGE, "--output names the file that is being scored. Name another.")
    with terminal.progress("Scoring") as progress:
        scores = score(_rows(file), progress=progress)
    if isinstance(scores, dict):
        _write(orjson.dumps(scores) + b"\n", output)
        return
    _write(scores.content, output)
    if scores.warnings:
        codes = ", ".join(scores.warnings)
        terminal.print_stderr(f"Warnings: {codes}. With --json, each says more.")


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
