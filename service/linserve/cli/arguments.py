"""The commands and their arguments. An option of the API is a flag of the same name."""

import argparse
import os
import pkgutil
import re
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, get_args

_OPTION = "option_"
_SWITCHES = ("--firth", "--standardize", "--promote", "--day-first")
_SWITCH_VALUES = ("true", "false", "yes", "no", "on", "off", "1", "0", "if_better")
_ARGUMENTS = {
    "name": "the model's name",
    "file": "CSV, xlsx, Parquet or JSON, or - for standard input",
    "version": "the version's number",
    "export": "the file that `linserve export` wrote",
}
_EXIT_CODES = (
    "Exit codes: 0 done, 1 refused, 2 bad usage, 3 no server, 4 key missing or wrong, "
    "5 server busy or failing, 130 interrupted."
)


@dataclass(frozen=True)
class _Command:
    help: str
    arguments: str = ""
    """A final ? marks one that may be left out."""
    options: str | None = None
    """The record that declares them."""
    writes_file: bool = False
    has_json: bool = True


_CALLS = {
    "train": _Command(
        "train a new version from a file, or from a --source", "name file?", "TrainOptions"
    ),
    "update": _Command("learn a file's rows too, as a new version", "name file", "UpdateOptions"),
    "predict": _Command("score a file, as CSV", "name file", "ScoreOptions", writes_file=True),
    "metrics": _Command(
        "show the metrics: from training, or on a file", "name file?", "MetricsOptions"
    ),
    "compare": _Command("compare kinds or options on a file", "file", "CompareOptions"),
    "models": _Command("list the models, or one model's versions", "name?"),
    "promote": _Command("make a version live", "name version"),
    "rollback": _Command("return to the version that was live before", "name"),
    "report": _Command("save the HTML report", "name", "ReportOptions", True, has_json=False),
    "export": _Command("save a version as a file", "name", "VersionOption", True, has_json=False),
    "import": _Command("make a new version from a JSON export", "name export", "ImportOptions"),
}


def parse(words: list[str]) -> argparse.Namespace:
    """The API's options are gathered as `options`."""
    parser = argparse.ArgumentParser(
        prog="linserve",
        description="Train, store and serve linear classifiers over HTTP.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=version("linserve"))
    # Taken before the command too, where people also type them.
    parser.add_argument("--url", help=argparse.SUPPRESS, default=os.environ.get("LINSERVE_URL"))
    parser.add_argument("--key", help=argparse.SUPPRESS, default=os.environ.get("LINSERVE_KEY"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    serve = commands.add_parser(
        "serve", help="start the service", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    serve.add_argument("--host", default="127.0.0.1", help="beyond loopback, calls need a key")
    serve.add_argument("--port", type=_port, default=8000, help="the port to listen on")
    serve.add_argument("--workers", type=_count, default=1, help="processes that answer requests")
    commands.add_parser("key", help="print the admin key")
    for name, command in _CALLS.items():
        own = commands.add_parser(
            name,
            help=command.help,
            description=command.help.capitalize() + ".",
            epilog=_EXIT_CODES,
            allow_abbrev=False,
        )
        if name in words:
            _add_call(own, name, command)

    # A switch takes the next word only if that is a value, and not if it is the file.
    words = [
        f"{word}=true"
        if word.replace("_", "-") in _SWITCHES and following.lower() not in _SWITCH_VALUES
        else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
    ]
    arguments, unknown = parser.parse_known_args(words)
    # argparse gives up on an optional argument as soon as a flag comes before it.
    for optional in ("file", "name"):
        if unknown and getattr(arguments, optional, "") is None and not unknown[0].startswith("--"):
            setattr(arguments, optional, unknown.pop(0))
    if unknown:
        command_name = f"linserve {arguments.command}"
        parser.exit(2, f"{command_name}: it takes no {unknown[0]!r}. See {command_name} --help.\n")
    arguments.options = {
        name.removeprefix(_OPTION): value
        for name, value in vars(arguments).items()
        if name.startswith(_OPTION) and value is not None
    }
    return arguments


def _add_call(parser: argparse.ArgumentParser, name: str, command: _Command) -> None:
    for argument in command.arguments.split():
        word = argument.removesuffix("?")
        parser.add_argument(
            word,
            metavar=word.upper(),
            nargs=None if word == argument else "?",
            type=_count if word == "version" else str,
            help=_ARGUMENTS[word],
        )
    unset = argparse.SUPPRESS
    parser.add_argument(
        "--url", default=unset, help="the server; default: LINSERVE_URL, or localhost:8000"
    )
    parser.add_argument("--key", default=unset, help="its key; default: LINSERVE_KEY")
    if command.has_json:
        parser.add_argument("--json", action="store_true", help="print the server's whole answer")
    if command.writes_file:
        parser.add_argument("-o", "--output", metavar="PATH", help="default: standard output")
    if name == "export":
        formats = ["json", "joblib", "onnx"]
        parser.add_argument("--format", choices=formats, help="default: by --output, or else json")
    if command.options:
        _add_options(parser, pkgutil.resolve_name(f"linserve.requests:{command.options}"))


def _add_options(parser: argparse.ArgumentParser, schema: Any) -> None:
    """They go to the server as text, as in a query string, and it does the checking."""
    group = parser.add_argument_group("options of the API")
    for name, field in schema.model_fields.items():
        types = get_args(field.annotation)
        is_list = types[0] == list[str] or name in ("candidates", "classes")
        shape: dict[str, Any] = {"action": "append"} if is_list else {}
        if bool in types:
            shape = {"nargs": "?", "const": "true"}
        description = re.sub(r"\s+", " ", field.description).replace("%", "%%")
        if name == "delimiter":
            description += f" One of: {', '.join(get_args(types[0]))}."
        flags = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
        first, *others = flags
        common = {"dest": _OPTION + name, "metavar": "…", **shape}
        group.add_argument(first, help=description + " Repeat it for more." * is_list, **common)
        for flag in others:
            group.add_argument(flag, help=argparse.SUPPRESS, **common)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("must be a number from 0 to 65535")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)
