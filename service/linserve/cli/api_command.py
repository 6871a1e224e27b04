"""A command that calls a server: its flags come from an options record, its exit code from how
the call ended."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any, NoReturn

import click

from linserve.cli import terminal
from linserve.cli.remedies import flag, worded
from linserve.client import Client, Error, ServerError, Unreachable
from linserve.client.connection import DEFAULT_URL, parsed_url

REFUSED, USAGE, NO_SERVER, BAD_KEY, FAILING, NOT_LIVE, INTERRUPTED = 1, 2, 3, 4, 5, 6, 130
EXIT_CODES = (
    "Exit codes: 0 done, 1 refused, 2 bad usage, 3 no server, 4 key missing or wrong, "
    "5 server busy or failing, 6 not live despite --require-live, 130 interrupted."
)

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_TRUTH_VALUES = ("true", "false", "yes", "no", "on", "off", "1", "0")
_CONNECTION = [
    click.Option(["--url"], help="The server. Default: LINSERVE_URL, or localhost:8000."),
    click.Option(["--key"], help="Its key. Default: LINSERVE_KEY."),
]


class ApiFlag(click.Option):
    """An option of the API. It is sent as text, as in a query string, and the server checks it."""

    def __init__(self, name: str, schema: dict[str, Any]) -> None:
        forms = [form for form in schema.get("anyOf", [schema]) if form["type"] != "null"]
        types = {form["type"] for form in forms}
        words = [word for form in forms for word in form.get("enum", [form.get("const")]) if word]
        # A label may be a boolean too, but it may be anything else.
        is_switch = "boolean" in types and len(forms) == 1 + bool(words)
        self.switch_values = [*_TRUTH_VALUES, *words] if is_switch else []
        metavar = next((own.upper() for own in ("integer", "number") if {own} == types), "TEXT")
        help = " ".join(schema["description"].split())
        if self.switch_values:
            metavar = f"[{'|'.join(['true', 'false', *words])}]"
        elif words and types == {"string"}:
            help += f" Takes: {', '.join(map(repr, words))}."
        elif types == {"array"}:
            help += " Repeat it for more."
        super().__init__([flag(name)], multiple=types == {"array"}, metavar=metavar, help=help)


class ApiCommand(click.Command):
    """Its function is given a client, its own parameters, and the API's options that were set.

    `options` names their record in `linserve.requests`, which is slow to load, and so is loaded
    only for a command that is given one of them, or must show its help.
    """

    def __init__(self, *, options: str | None = None, **rest: Any) -> None:
        super().__init__(epilog=EXIT_CODES, **rest)
        self._record, self._flags = options, list[ApiFlag]()

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *_CONNECTION, *self._flags]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A switch takes the next word only if that is a value, and not if it is the file."""
        own_flags = {name for own in [*self.params, *_CONNECTION] for name in own.opts}
        given = {word.partition("=")[0] for word in args if word.startswith("-") and word != "-"}
        if self._record and not self._flags and (given - own_flags or ctx.resilient_parsing):
            schema = resolve_name(f"linserve.requests:{self._record}").model_json_schema()
            self._flags = [ApiFlag(name, field) for name, field in schema["properties"].items()]
        switches = {own.opts[0]: own.switch_values for own in self._flags if own.switch_values}
        for index, (word, following) in enumerate(pairwise([*args, ""])):
            if (values := switches.get(word.replace("_", "-"))) and following.lower() not in values:
                args[index] += "=true"
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        unset = {own.name for own in self._flags if ctx.params[own.name] in (None, ())}
        given = {name: value for name, value in ctx.params.items() if name not in unset}
        url, key = (given.pop(name) or ctx.find_root().params[name] for name in ("url", "key"))
        with _exit_codes(), _without_log(), _client(url or DEFAULT_URL, key) as client:
            self.callback(client, **given)  # type: ignore[misc]


def fail(code: int, message: str) -> NoReturn:
    terminal.print_stderr(f"linserve: {message}")
    sys.exit(code)


def _client(url: str, key: str | None) -> Client:
    """This machine's admin key serves as the default, and is never sent to another."""
    is_local = parsed_url(url).host in _LOOPBACK_HOSTS
    return Client(url, key or (os.environ.get("LINSERVE_ADMIN_KEY") if is_local else None))


@contextmanager
def _without_log() -> Iterator[None]:
    """A command says itself that a version was held back."""
    log = logging.getLogger("linserve")
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


@contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        yield
    except Unreachable as error:
        fail(NO_SERVER, f"{error} To call another, use --url.")
    except ServerError as error:
        if error.code in ("unauthorized", "forbidden"):
            fail(BAD_KEY, worded(vars(error)))
        is_failing = error.status >= 500 and error.code != "extra_missing"
        is_transient = is_failing or error.status == 429
        fail(FAILING if is_transient else REFUSED, worded(vars(error)))
    except BrokenPipeError:
        # As when the scores are piped to head. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        fail(REFUSED, f"{error.filename or 'The output'}: {error.strerror}.")
    except Error as error:
        fail(REFUSED, str(error))
    except KeyboardInterrupt:
        fail(INTERRUPTED, "Interrupted.")
