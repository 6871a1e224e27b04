"""The commands that call a server."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import orjson

from linserve.cli import display, terminal
from linserve.cli.remedies import worded
from linserve.client import Client, Error, ServerError, Unreachable
from linserve.client.calls import DEFAULT_URL
from linserve.client.connection import parsed_url

_REFUSED, _USAGE, _NO_SERVER, _BAD_KEY, _FAILING, _INTERRUPTED = 1, 2, 3, 4, 5, 130
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def run(arguments: Namespace) -> None:
    url = arguments.url or DEFAULT_URL
    # Where the output is read, it says itself that a version was held back.
    logging.getLogger("linserve").disabled = sys.stdout.isatty() and not getattr(
        arguments, "json", False
    )
    try:
        with Client(url, arguments.key or _own_key(url)) as client:
            _COMMANDS[arguments.command](client, arguments)
    except Unreachable as error:
        _fail(_NO_SERVER, f"{error} To call another, use --url.")
    except ServerError as error:
        if error.code in ("unauthorized", "forbidden"):
            _fail(_BAD_KEY, worded(vars(error)))
        is_passing = error.status == 429 or (error.status >= 500 and error.code != "extra_missing")
        _fail(_FAILING if is_passing else _REFUSED, worded(vars(error)))
    except BrokenPipeError:
        # As when the scores are piped to head. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(_REFUSED, f"{error.filename or 'The output'}: {error.strerror}.")
    except Error as error:
        _fail(_REFUSED, str(error))
    except KeyboardInterrupt:
        _fail(_INTERRUPTED, "Interrupted.")


def _train(client: Client, arguments: Namespace) -> None:
    if arguments.file is None and "source" not in arguments.options:
        _fail(_USAGE, "Name the FILE to train from, or a --source on the server.")
    with terminal.progress("Training") as progress:
        version = client.train(
            arguments.name, _rows(arguments), progress=progress, **arguments.options
        )
    _show(arguments, version, display.new_version)


def _update(client: Client, arguments: Namespace) -> None:
    with terminal.progress("Updating") as progress:
        version = client.update(
            arguments.name, _rows(arguments), progress=progress, **arguments.options
        )
    _show(arguments, version, display.new_version)


def _predict(client: Client, arguments: Namespace) -> None:
    score = client.predict_proba if arguments.json else client.predict_csv
    with terminal.progress("Scoring") as progress:
        scores: Any = score(
            arguments.name, _rows(arguments), progress=progress, **arguments.options
        )
    _write(arguments, _as_json(scores) if arguments.json else scores.content)
    if not arguments.json and scores.warnings:
        terminal.say(f"Warnings: {', '.join(scores.warnings)}. With --json, each says more.")


def _metrics(client: Client, arguments: Namespace) -> None:
    with terminal.progress("Measuring"):
        metrics = client.metrics(arguments.name, _rows(arguments), **arguments.options)
    _show(arguments, metrics, display.metrics)


def _compare(client: Client, arguments: Namespace) -> None:
    with terminal.progress("Comparing"):
        comparison = client.compare(_rows(arguments), **arguments.options)
    _show(arguments, comparison, display.comparison)


def _models(client: Client, arguments: Namespace) -> None:
    entries = client.models() if arguments.name is None else client.versions(arguments.name)
    key = "models" if arguments.name is None else "versions"
    _show(arguments, {key: entries}, lambda _: display.entries(entries))


def _promote(client: Client, arguments: Namespace) -> None:
    _show(arguments, client.promote(arguments.name, arguments.version), display.released)


def _rollback(client: Client, arguments: Namespace) -> None:
    _show(arguments, client.rollback(arguments.name), display.released)


def _report(client: Client, arguments: Namespace) -> None:
    with terminal.progress("Drawing"):
        page = client.report(arguments.name, **arguments.options)
    _write(arguments, page.encode(), "html")


def _export(client: Client, arguments: Namespace) -> None:
    suffix = Path(arguments.output or "").suffix.lower()[1:]
    format: Any = arguments.format or (suffix if suffix in ("joblib", "onnx") else "json")
    _write(arguments, client.export(arguments.name, format, **arguments.options), format)


def _import(client: Client, arguments: Namespace) -> None:
    export = sys.stdin.buffer if arguments.export == "-" else arguments.export
    version = client.import_json(arguments.name, export, **arguments.options)
    _show(arguments, version, display.new_version)


_COMMANDS = {
    "train": _train,
    "update": _update,
    "predict": _predict,
    "metrics": _metrics,
    "compare": _compare,
    "models": _models,
    "promote": _promote,
    "rollback": _rollback,
    "report": _report,
    "export": _export,
    "import": _import,
}


def _own_key(url: str) -> str | None:
    """This machine's admin key is never sent to another."""
    is_local = parsed_url(url).host in _THIS_MACHINE
    return os.environ.get("LINSERVE_ADMIN_KEY") if is_local else None


def _rows(arguments: Namespace) -> Any:
    return sys.stdin.buffer if arguments.file == "-" else arguments.file


def _show(arguments: Namespace, answer: Any, readably: Callable[[Any], None]) -> None:
    if arguments.json:
        sys.stdout.buffer.write(_as_json(answer))
    else:
        readably(answer)
    sys.stdout.flush()


def _as_json(answer: Any) -> bytes:
    return orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE)


def _write(arguments: Namespace, content: bytes, suffix: str | None = None) -> None:
    """What has a `suffix` is no use on a terminal, and there goes to a new file instead."""
    output = arguments.output
    if output is None and suffix and sys.stdout.isatty():
        output = _unused_name(arguments.name, suffix)
    if output in (None, "-"):
        terminal.write(content)
        return
    source = getattr(arguments, "file", None)
    read = source and (os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source))
    if read and os.path.exists(output) and os.path.samestat(os.stat(output), read):
        _fail(_USAGE, "--output names the file that is being scored. Name another.")
    Path(output).write_bytes(content)
    terminal.say(f"Saved {output}")


def _unused_name(name: str, suffix: str) -> str:
    path, copy = f"{name}.{suffix}", 1
    while os.path.lexists(path):
        path = f"{name}-{(copy := copy + 1)}.{suffix}"
    return path


def _fail(code: int, message: str) -> NoReturn:
    terminal.say(f"linserve: {message}")
    sys.exit(code)
